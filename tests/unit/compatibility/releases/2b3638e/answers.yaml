# Written by record.py. breaks.py explains the format.
GET /metrics:
  nearfar_reply_seconds: {histogram: {le: '', method: ''}}
  nearfar_moves: {counter: {strategy: ''}}
  nearfar_faults: {counter: {}}
  nearfar_drift_repairs: {counter: {}}
  nearfar_write_failures: {counter: {}}
  nearfar_late_starts: {counter: {}}
  nearfar_runtime_connections: {counter: {}}
  nearfar_config_reload_failures: {counter: {}}
  nearfar_preemptions: {counter: {outcome: demoted moved}}
  nearfar_placements: {counter: {}}
  nearfar_refusals: {counter: {}}
  nearfar_bad_annotations: {counter: {}}
  nearfar_promotions: {counter: {}}
  nearfar_info: {gauge: {apply: '', runtime: '', version: ''}}
  nearfar_ready: {gauge: {}}
  nearfar_connected: {gauge: {}}
  nearfar_observing: {gauge: {}}
  nearfar_released: {gauge: {}}
  nearfar_config_rejected: {gauge: {}}
  nearfar_containers: {gauge: {mode: exclusive mixed preserved reserved shared waiting}}
  nearfar_refused_containers: {gauge: {}}
  nearfar_rule_weight: {gauge: {}}
  nearfar_rule_weight_met: {gauge: {}}
  nearfar_unmet_rules: {gauge: {strength: preferred required}}
  nearfar_zone_cpus: {gauge: {amount: allocatable available capacity stranded, zone: ''}}
  nearfar_zone_memory_bytes: {gauge: {amount: allocatable available capacity stranded, zone: ''}}
  nearfar_zone_free_cpus: {gauge: {zone: ''}}
  nearfar_measured_containers: {gauge: {}}
  nearfar_affected_containers: {gauge: {}}
  nearfar_measured_cpu_use: {gauge: {}}
  nearfar_measured_cpu_wait_ratio: {gauge: {}}
  nearfar_measured_throttled_ratio: {gauge: {}}
  nearfar_measured_remote_memory_ratio: {gauge: {}}
  nearfar_measured_foreign_cpu_ratio: {gauge: {}}
  nearfar_measured_interrupts_per_second: {gauge: {}}
status: &id009
  containers:
    '[]':
      namespace: string
      pod: string
      name: string
      id: string
      cpus: string
      mems: string
      exclusive: string
      warnings: {'[]': string}
      parked: string
      mode: string
      home: string
      qos: string
      priority: number
      cpu_request: number
      reason: string
      rules:
        '[]': &id002
          rule: string
          source: string
          hard: boolean
          weight: number
          met: boolean
          matched: {'[]': ''}
          unmet_with: {'[]': ''}
          distance: string
      policies: {}
      quiet: {asked: string, level: string, remaining: {'[]': string}}
      measured: ''
  refused: {'[]': &id005 {namespace: string, pod: string, name: string, reason: string}}
  zones:
    '[]': &id006
      name: string
      cpus: string
      free: string
      cpu: &id001
        capacity: number
        allocatable: number
        available: number
        stranded: number
      memory: *id001
      containers: number
      labels: {}
      taints: {'[]': ''}
  reserved: string
  isolated: string
  shared: string
  weight_met: number
  weight_total: number
  moves:
    '[]': &id007
      kind: string
      at: number
      namespace: string
      pod: string
      pod_uid: string
      name: string
      reason: string
      before: string
      after: string
      strategy: string
  warnings: {'[]': ''}
  machine: &id003
    cpus: string
    sockets: {'[]': string}
    dies: {'[]': string}
    numa: {N: string}
    l3: {'[]': string}
    clusters: {'[]': string}
    cores: {'[]': string}
    isolated: string
    efficiency: string
    memory:
      N:
        kind: string
        bytes: number
        distances: {N: number}
        hugepages: {N: number}
    devices:
      '[]':
        address: string
        kind: string
        node: number
        cpus: string
        names: {'[]': string}
        vendor: ''
    zones:
      machine: string
      socket/N: string
      die/N: string
      numa/N: string
      l3/N: string
      cluster/N: string
      core/N: string
    offline: {}
    arch: ''
  agent:
    version: string
    runtime: string
    apply: string
    apply_reason: string
    connected: boolean
    ready: boolean
    released: boolean
    config_rejected: boolean
  measured: {interval_seconds: number, at: '', busy: {}}
explain default/web/app: &id008
  namespace: string
  pod: string
  name: string
  container: &id004
    namespace: string
    pod: string
    name: string
    id: string
    cpus: string
    mems: string
    exclusive: string
    warnings: {'[]': string}
    parked: string
    mode: string
    home: string
    qos: string
    priority: number
    cpu_request: number
    reason: string
    rules:
      '[]': *id002
    policies: {}
    quiet: ''
    measured: ''
  reason: string
  profile: string
  candidates:
    '[]':
      zone: string
      chosen: boolean
      refusal: string
      scores:
        affinity: number
        devices: number
        fewestZones: number
        memory: number
        nearness: number
        room: number
        fewestCaches: number
        wholeCores: number
        fullestCache: number
        spreadReplicas: number
        leastRequested: number
        balanced: number
      meanings:
        affinity: string
        devices: string
        fewestZones: string
        memory: string
        nearness: string
        room: string
        fewestCaches: string
        wholeCores: string
        fullestCache: string
        spreadReplicas: string
        leastRequested: string
        balanced: string
  rules:
    '[]':
      rule: string
      source: string
      hard: boolean
      weight: number
      met: boolean
      matched: {'[]': string}
      unmet_with: {'[]': string}
      distance: string
  applied: boolean
topology: *id003
plan --explain -:
  containers:
    '[]': *id004
  refused: {'[]': *id005}
  zones:
    '[]': *id006
  reserved: string
  isolated: string
  shared: string
  weight_met: number
  weight_total: number
  moves:
    '[]': *id007
  warnings: {'[]': ''}
  machine: *id003
  agent: ''
  measured: ''
  explanations:
    '[]': *id008
lint -:
  findings:
    '[]':
      file: string
      line: number
      severity: string
      message: string
      object: string
      annotation: string
  checked: number
  unreadable: {'[]': ''}
rebalance: {dry_run: boolean, moves: {'[]': ''}}
GET /healthz: {200: ok}
GET /readyz: {200: ok}
GET /v1/status:
  200: *id009
GET /v1/topology:
  200: *id003
GET /v1/explain/default/web/app:
  200: *id008
GET /v1/explain/default/none/app: {404: {error: string}}
POST /v1/rebalance?dry_run=true: {200: {dry_run: boolean, moves: {'[]': ''}}}
POST /v1/rebalance: {200: {dry_run: boolean, moves: {'[]': ''}}}
POST /v1/resume: {200: {}}
POST /v1/release: {200: {containers: number, warnings: {'[]': ''}}}
release: {containers: number, warnings: {'[]': ''}}
release --undo: {}
doctor:
  ok: boolean
  checks: {'[]': {name: string, result: string, message: string, remedy: string}}
the checks of doctor: agent cgroup config devices kubelet machine nri plugins pressure quiet runtime udev
