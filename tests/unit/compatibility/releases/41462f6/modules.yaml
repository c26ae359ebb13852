# Written by record.py. breaks.py explains the format.
agent.cli.main:
  COMMANDS: {}
  LazyGroup:
    is a: Command Group
    (): []
    list_commands: [ctx]
    get_command: [ctx, cmd_name]
    resolve_command: [ctx, args]
    format_commands: [ctx, formatter]
    invoke: [ctx]
  nearfar: {}
  main: []
agent.config.load:
  ConfigError: {is a: Exception, (): ['*args']}
  Configuration:
    (): [text, name]
    attributes: has_overrides name variants
    for_node: [labels]
  read_configuration: [path]
  configuration_from: [stream, name]
  load_settings: [path, 'node_labels={}']
  settings_from_text: [text, 'node_labels={}', name='the configuration']
agent.config.model:
  Count: {}
  Seconds: {}
  Interval: {}
  Percent: {}
  Weight: {}
  Section: {is a: Struct, (): []}
  Reserved:
    is a: Section Struct
    (): [cpus=None, count=None, strict=False, memory_mib=0]
    attributes: count cpus memory_mib strict
  Taint:
    is a: Section Struct
    (): [key, effect, value='']
    attributes: effect key value
  ZoneSettings:
    is a: Section Struct
    (): [cpus=None, zone=None, 'labels={}', taints=()]
    attributes: cpus labels taints zone
  Tagging:
    is a: Section Struct
    (): [tags, namespace='*', pod='*', container='*']
    attributes: container namespace pod tags
  Profile:
    is a: Section Struct
    (): [filters=(), scorers=None]
    attributes: filters scorers
  Memory:
    is a: Section Struct
    (): [migrate_limit_mib=256, default_types=(MemoryKind.DRAM), pin_unlimited=False, pressure_percent=10]
    attributes: default_types migrate_limit_mib pin_unlimited pressure_percent
  Devices:
    is a: Section Struct
    (): [weight=10, pod_resources_socket='/var/lib/kubelet/pod-resources/kubelet.sock', mount_table='/proc/1/mountinfo',
      wait_seconds=0.1]
    attributes: mount_table pod_resources_socket wait_seconds weight
  Strategy: {is a: Section Struct, (): [enabled=True], attributes: enabled}
  Repair:
    is a: Section Strategy Struct
    (): [enabled=True, include_ignored=False]
    attributes: enabled include_ignored
  RuleWeight:
    is a: Section Strategy Struct
    (): [enabled=True, least_gain=1, largest_group=6, swaps=24]
    attributes: enabled largest_group least_gain swaps
  Duplicates:
    is a: Section Strategy Struct
    (): [enabled=True, tolerated=1]
    attributes: enabled tolerated
  Thresholds:
    is a: Section Struct
    (): [cpu=None, memory=None, containers=None]
    attributes: containers cpu memory
  Utilization:
    is a: Section Strategy Struct
    (): [enabled=True, by='requests', low=<Thresholds>, high=<Thresholds>]
    attributes: by enabled high low
  Defragment:
    is a: Section Strategy Struct
    (): [enabled=True, free_cores=1, free_caches=1]
    attributes: enabled free_caches free_cores
  Strategies:
    is a: Section Struct
    (): [anti_affinity=<Repair>, node_affinity=<Repair>, promote=<Strategy>, rule_weight=<RuleWeight>, duplicates=<Duplicates>,
      utilization=<Utilization>, defragment=<Defragment>]
    attributes: anti_affinity defragment duplicates node_affinity promote rule_weight utilization
  LeaveOut:
    is a: Section Struct
    (): [critical=True, daemon_sets=True, ownerless=False, local_storage=False, spent_budget=False]
    attributes: critical daemon_sets local_storage ownerless spent_budget
  Rebalancer:
    is a: Section Struct
    (): [interval_seconds=30, cool_down_seconds=30, moves_per_minute=60, leave_out=<LeaveOut>, strategies=<Strategies>]
    attributes: cool_down_seconds interval_seconds leave_out moves_per_minute strategies
  Kubernetes:
    is a: Section Struct
    (): [priorities=True, events=True, node_resource_topology=True, topology_policy='best-effort', wait_seconds=0.1]
    attributes: events node_resource_topology priorities topology_policy wait_seconds
  Settings:
    is a: Section Struct
    (): [reserved=<Reserved>, shared_level='machine', trusted_namespaces=('kube-system'), apply='cgroup', zones=(),
      tags=(), prefer_shared_cpus=False, prefer_isolated_cpus=True, unlimited_burstable=None, colocate_pods=False,
      colocate_namespaces=False, reserved_pool_namespaces=(), default_profile='spread', 'profiles={}', preemption=True,
      lift_quota=True, placement_file='guaranteed', start_wait_seconds=0.25, drift_interval_seconds=5, rescan_interval_seconds=60,
      memory=<Memory>, devices=<Devices>, rebalancer=<Rebalancer>, kubernetes=<Kubernetes>]
    attributes: apply colocate_namespaces colocate_pods default_profile devices drift_interval_seconds kubernetes
      lift_quota memory placement_file preemption prefer_isolated_cpus prefer_shared_cpus profiles rebalancer rescan_interval_seconds
      reserved reserved_pool_namespaces shared_level start_wait_seconds tags trusted_namespaces unlimited_burstable
      zones
agent.engine.engine:
  Engine:
    (): [machine, settings, extensions=None]
    attributes: machine outbox reserved settings state version
    create: [container, now]
    recover: [container, error]
    start: [container_id, now]
    update: [container, now]
    remove: [container_id]
    remove_pod: [pod_id, uid]
    synchronize: [found, now, '*', keep_mems=True]
    reconfigure: [machine, settings, now, extensions=None]
    set_standing: [pod_uid, standing]
    set_budgets: [allowed]
    observe: [use]
    relieve_memory: [low, now]
    keep_memory: [container_id, mems]
    __contains__: [container_id]
    ids: []
    container: [container_id]
    assignment: [container_id]
    take_changes: []
    take_notices: []
    memos: []
    report: []
    prepare_report: []
    capacity_report: []
    explain: [namespace, pod, name]
    copy: []
agent.engine.outcomes:
  Refused: {is a: Exception, (): ['*args']}
  Assignment:
    is a: tuple
    (): [cpus, mems, exclusive=0, parked=0, unthrottled=False]
    length: '5'
    attributes: cpus exclusive mems parked unthrottled
  Memo:
    is a: Struct
    (): [exclusive='', parked='', span='', home='', short=False, relaxed=False, demoted=False, arrived_at=0.0, started_at=None,
      moved_at=None, 'tainted_at={}']
    attributes: arrived_at demoted exclusive home moved_at parked relaxed short span started_at tainted_at
  Found:
    (): [container, cpus=0, mems=0, memo=None, created_at=0.0, running=True]
    attributes: container cpus created_at memo mems running
  Use: {(): [cpu=0, memory=0], attributes: cpu memory}
  NoticeKind:
    is a: Enum StrEnum str
    members: PLACED=placed REFUSED=refused BAD_ANNOTATION=bad-annotation UNMET=unmet MOVED=moved PREEMPTED=preempted
      DEMOTED=demoted PROMOTED=promoted MEMORY=memory FAULT=fault
  Notice:
    is a: Struct
    (): [kind, at, namespace, pod, pod_uid, name, reason, before='', after='', strategy='']
    attributes: after at before kind name namespace pod pod_uid reason strategy
agent.engine.profiles:
  ExtensionFault: {is a: Exception, (): ['*args']}
  ZoneView:
    (): [name, cpus, labels, cpu_load, memory_load, containers, replicas, caches=1, whole_cores=1.0]
    attributes: caches containers cpu_load cpus labels memory_load name replicas whole_cores
  Filter: {}
  Scorer: {}
  Extensions: {(): ['filters={}', 'scorers={}'], attributes: filters scorers}
  SAFETY_FILTERS: {}
  FILTERS: {}
  RULE_SCORERS: {}
  SCORERS: {}
  SHIPPED: {}
  Profile:
    (): [name, weights, filters, scorers]
    attributes: filters name packs scorers weights
  Profiles:
    (): [settings, extensions]
    attributes: by_name default switched_off
    named: [name]
agent.engine.report:
  RuleReport:
    is a: Struct
    (): [rule, source, hard, weight, met, matched=(), unmet_with=()]
    attributes: hard matched met rule source unmet_with weight
  ContainerReport:
    is a: Struct
    (): [namespace, pod, name, id, cpus, mems, exclusive, warnings, parked, mode, home, qos, priority, cpu_request,
      reason, rules]
    attributes: cpu_request cpus exclusive home id mems mode name namespace parked pod priority qos reason rules
      warnings
  RefusalReport:
    is a: Struct
    (): [namespace, pod, name, reason]
    attributes: name namespace pod reason
  Amounts:
    is a: Struct
    (): [capacity, allocatable, available, stranded=0]
    attributes: allocatable available capacity stranded
  ZoneReport:
    is a: Struct
    (): [name, cpus, free, cpu, memory, containers, labels, taints]
    attributes: containers cpu cpus free labels memory name taints
  Report:
    is a: Struct
    (): [containers, refused, zones, reserved, isolated, shared, weight_met, weight_total, moves, warnings]
    attributes: containers isolated moves refused reserved shared warnings weight_met weight_total zones
  HugePageClaim:
    is a: Struct
    (): [mems, page_size, limit]
    attributes: limit mems page_size
  CapacityReport: {is a: Struct, (): [zones, hugepages], attributes: hugepages zones}
  CandidateReport:
    is a: Struct
    (): [zone, chosen, refusal, scores]
    attributes: chosen refusal scores zone
  Explanation:
    is a: Struct
    (): [namespace, pod, name, container, reason, profile, candidates, rules]
    attributes: candidates container name namespace pod profile reason rules
agent.kube.uninstall:
  POLL_SECONDS: {}
  wait_for_release: {await: [access, namespace, name, seconds]}
  main: []
agent.manifests.read:
  ManifestError: {is a: Exception, (): ['*args']}
  Manifests: {(): [pods, budgets, warnings], attributes: budgets pods warnings}
  PlannedPod: {(): [pod, init, containers], attributes: containers init pod}
  read_manifests: [paths, machine=None]
agent.planning: {plan: [manifests, machine, settings, extensions=None]}
agent.rebalancer.rebalancer:
  Rebalancer:
    (): [engine]
    attributes: engine
    step: [now, must_stop=<function>]
    next_due: []
    wake: []
    preview: []
    settle: [now, '*', until, most_steps=1000000]
agent.rules.compile:
  CompiledPod:
    (): [annotations, labels]
    attributes: cpu_labels findings label_keys mentions names profiles
    for_container: [name]
  compile_pod: [annotations, labels=None]
  stand_in_rules: [annotations]
agent.rules.model:
  NEAR_LEVEL: {}
  EVERY_LEVEL: {}
  ZONE_NAME: {}
  Subject: {is a: Protocol, lookup: [key]}
  Condition: {is a: Protocol, attributes: about_pod anchor, matches: [subject]}
  Reach: {is a: Enum, members: POD=pod NAMESPACE=namespace NODE=node}
  Strength: {is a: Enum, members: PREFERRED=preferred REQUIRED=required ENFORCED=enforced}
  PeerRule:
    (): [reach, conditions, attracts, weight, source, target, strength=Strength.PREFERRED, topology_key='<near>',
      skips_own_pod=False]
    attributes: attracts conditions reach skips_own_pod source strength target topology_key weight
  CpuOperator:
    is a: Enum StrEnum str
    members: IN=In NOT_IN=NotIn EXISTS=Exists DOES_NOT_EXIST=DoesNotExist GT=Gt LT=Lt
  CpuRequirement: {(): [key, operator, values=()], attributes: key operator values}
  CpuRule:
    (): [terms, strength, weight, source, target]
    attributes: source strength target terms weight
  TaintEffect:
    is a: Enum StrEnum str
    members: NO_SCHEDULE=NoSchedule PREFER_NO_SCHEDULE=PreferNoSchedule NO_EXECUTE=NoExecute
  Toleration:
    (): [key='', value=None, effect=None, seconds=None]
    attributes: effect key seconds value
  HintSource:
    is a: Enum StrEnum str
    members: MOUNTS=mounts DEVICES=devices POD_RESOURCES=pod-resources INTERFACES=interfaces NAMED=nearDevices
  PathFilter: {(): [paths, globs=False], attributes: globs paths}
  HintPolicy:
    (): [sources=(HintSource.DEVICES HintSource.INTERFACES HintSource.MOUNTS HintSource.NAMED HintSource.POD_RESOURCES),
      requested=False, allow=None, deny=None, strict=False]
    attributes: allow deny requested sources strict
  Preferences:
    (): [shared=None, isolated=None, require_isolated=False, reserved=None, hide_hyperthreads=False, preserve_cpus=False,
      preserve_memory=False, pin_memory=None, memory_kinds=None, cold_start=0.0, cpu_priority=None, unlimited_burstable=None,
      movable=None, priority=None, hints=<HintPolicy>]
    attributes: cold_start cpu_priority hide_hyperthreads hints isolated memory_kinds movable pin_memory preserve_cpus
      preserve_memory priority require_isolated reserved shared unlimited_burstable
  ContainerRules:
    (): [peers=(), cpus=(), tolerations=(), within=None, whole_cores=False, near_devices=(), profile=None, preferences=<Preferences>,
      'tags={}', warnings=(), refusal=None]
    attributes: cpus near_devices peers preferences profile refusal tags tolerations warnings whole_cores within
  PodRules: {is a: Protocol, attributes: names, for_container: [name]}
agent.workload.from_nri:
  PodReading:
    (): [pod, rules, declared, warnings]
    attributes: declared pod rules warnings
  read_pod: [sandbox, standing, '*', after_fault=False]
  read_container: [message, reading, machine_memory]
  resized: [container, requested]
  uid_of: [sandbox]
  qos_of: [cgroup_parent]
  resources_of: [values, qos]
agent.workload.model:
  Qos:
    is a: Enum StrEnum str
    members: BEST_EFFORT=BestEffort BURSTABLE=Burstable GUARANTEED=Guaranteed
  Resources:
    (): [cpu_request=0, cpu_limit=0, memory_request=0, memory_limit=0, hugepages=()]
    attributes: cpu_limit cpu_request hugepages memory_limit memory_request
  Standing:
    (): [priority=None, pending=False, preempts=True, owner=None, local_storage=False, budgets=(), 'containers={}']
    attributes: budgets containers local_storage owner pending preempts priority
  Pod:
    (): [id, uid, namespace, name, qos, rules, 'labels={}', total=<Resources>, standing=<Standing>]
    attributes: id labels name namespace qos rules standing total uid
  DeviceHint: {(): [name, cpus, source], attributes: cpus name source}
  Container:
    (): [id, name, pod, resources=<Resources>, 'labels={}', devices=(), warnings=()]
    attributes: devices id labels name path pod resources warnings
    as_specified: []
agent.workload.quantity:
  QuantityError: {is a: Exception ValueError, (): ['*args']}
  parse_cpu: [text]
  parse_bytes: [text]
topology.backing: {PCI_ADDRESS: {}, pci_behind: [root, path]}
topology.cpus:
  CPU_FOLDER: {}
  online_cpus: [root]
  cpu_groups: [root, cpus]
  efficiency_cpus: [root, cpus]
topology.cpuset:
  CpuSet: {}
  NodeSet: {}
  MAX_ID: {}
  ListSyntaxError: {is a: Exception ValueError, (): ['*args']}
  mask_of: [ids]
  union: [masks]
  members: [mask]
  lowest: [mask]
  first: [mask, count]
  parse_list: [text]
  format_list: [mask]
topology.deferred: {defer_package: [name]}
topology.describe: {describe: [machine], from_description: [description]}
topology.errors: {TopologyError: {is a: Exception ValueError, (): ['*args']}}
topology.events:
  log: {}
  UNKNOWN: {}
  Events: {is a: Protocol, fileno: [], read: [], close: []}
  DeviceEvents: {(): [], fileno: [], read: [], close: []}
  link_events: []
  Opener: {}
  Listener: {(): [name, opener, heard], open: [], close: []}
topology.files:
  read_text: [path]
  read_number: [path, base=10]
  read_list: [path]
  read_mask: [path]
  read_set: [list_path, mask_path]
  entries: [folder]
  numbered: [folder, prefix]
  link_target: [path]
topology.machine:
  Level:
    is a: Enum StrEnum str
    members: MACHINE=machine SOCKET=socket DIE=die NUMA=numa L3=l3 CLUSTER=cluster CORE=core
  Zone: {(): [level, index, cpus], attributes: cpus index level name}
  MemoryKind: {is a: Enum StrEnum str, members: DRAM=dram PMEM=pmem HBM=hbm}
  MemoryNode:
    (): [id, cpus, size, kind=MemoryKind.DRAM, 'distances={}', 'hugepages={}']
    attributes: cpus distances hugepages id kind size
  Device:
    (): [address, kind, node, cpus, names=()]
    attributes: address cpus kind names node
  Machine:
    (): [cpus, zones, nodes, isolated=0, efficiency=0, devices=(), offline=()]
    attributes: cpus devices efficiency isolated nodes offline zones
    zone: [name]
topology.memory:
  NODE_FOLDER: {}
  read_nodes: [root, cpus]
  available_memory: [root, nodes]
  listed_cpus: [path]
topology.memory_kinds: {with_kinds: [root, nodes, had_cpus]}
topology.netlink:
  Link:
    (): [name, kind='', outer_index=None, bus_device=None]
    attributes: bus_device kind name outer_index
  links_in: [namespace_path]
  link_of: [message]
  LinkEvents: {(): [route=None], fileno: [], read: [], close: []}
topology.pci:
  read_devices: [root, cpus, nodes]
  cpus_near: [nodes, number]
  local_devices: [machine]
  has_local_nic: [machine]
topology.spec:
  MAX_CPUS: {}
  MAX_NODES: {}
  MAX_DEVICES: {}
  MAX_LENGTH: {}
  COUNTS: {}
  DeviceSpec: {(): [key, node, name], attributes: key name node}
  Spec:
    (): [counts=<dict>, sizes=<dict>, 'hugepages={}', cpu_lists=<dict>, 'devices=[]']
    attributes: counts cpu_lists devices hugepages sizes
    total: [key]
  parse_spec: [text]
topology.synthetic:
  TopologyError: {is a: Exception ValueError, (): ['*args']}
  synthetic_machine: [spec]
topology.synthetic_sysfs: {write_sysfs: [machine, root]}
topology.sysfs:
  TopologyError: {is a: Exception ValueError, (): ['*args']}
  read_machine: [root, previous=None]
topology.watch:
  log: {}
  MachineWatcher:
    (): [root, on_change, interval=60, '*', devices=<function>, links=<function>]
    attributes: interval machine
    start: {await: [previous=None]}
    run: {await: []}
topology.zones:
  build_zones: [cpus, groups, nodes, previous=None]
  known_zones: [machine, level]
cgroups.cgroup:
  DEFAULT_PERIOD: {}
  Quota:
    is a: tuple
    (): [limit, period=100000]
    length: '2'
    attributes: limit period
  Cgroup:
    (): [tree, parts]
    attributes: parts seen
    parent: []
    forget_layout: []
    cpus: []
    mems: []
    effective_cpus: []
    effective_mems: []
    set_cpus: [cpus]
    set_mems: [mems]
    quota: []
    set_quota: [quota]
    memory_used: []
    cpu_used: []
    has_ended: []
    holds_process: [pid]
cgroups.errors:
  PathError: {is a: Exception ValueError, (): ['*args']}
  Absent: {is a: Exception OSError, (): ['*args']}
  NoController: {is a: Exception OSError, (): ['*args']}
cgroups.files:
  MOST_OPEN: {}
  T: {}
  Directory: {is a: Protocol, read: [name], write: [name, value]}
  Tree: {is a: Protocol, attributes: lack, directory: [parts]}
  MountedTree:
    (): [root]
    attributes: lack most_open plain root root_text
    directory: [parts]
cgroups.paths: {Parts: {}, locate: [cgroups_path]}
nri_proto.client:
  log: {}
  DEFAULT_SOCKET: {}
  HOW_TO_ENABLE: {}
  LaunchError: {is a: Exception ValueError, (): ['*args']}
  Backoff: {(): [first, longest], take: [], reset: []}
  serve:
    await: [plugin, '*', name, index, socket_path=/var/run/nri/nri.sock, environ=<_Environ>]
nri_proto.connection:
  log: {}
  INTERRUPT_AT: {}
  ANSWER_AT: {}
  ABANDON_SYNCHRONIZE_AT: {}
  SYNCHRONIZE_PATIENCE: {}
  Connection: {(): [sock, plugin], run: {await: [name, index]}}
nri_proto.dispatch:
  EVENTS: {}
  METHODS: {}
  event_mask: [plugin]
  Dispatcher:
    (): [plugin]
    attributes: event runtime
    call: {await: [method, payload, time_left=None]}
nri_proto.framing:
  MUX_HEADER: {}
  TTRPC_HEADER: {}
  REQUEST: {}
  RESPONSE: {}
  MAX_RECEIVED: {}
  MAX_SENT: {}
  FIRST_FRAME_LIMIT: {}
  PeerError: {is a: Exception, (): ['*args']}
  MuxDecoder: {(): [], eof: [], feed: [data]}
  TtrpcDecoder: {(): [], eof: [], feed: [data]}
  encode_message: [connection, stream, kind, body]
nri_proto.generated.nri_pb2:
  CDIDevice: name=1
  ConfigureRequest: config=1 runtime_name=2 runtime_version=3 request_timeout=5 nri_version=6
  ConfigureResponse: events=2
  Container: id=1 pod_sandbox_id=2 name=3 state=4 labels=5 annotations=6 env=8 mounts=9 linux=11 pid=12 created_at=14
    started_at=15 cdi_devices=20
  ContainerAdjustment: mounts=3 env=4 linux=6
  ContainerState: CONTAINER_UNKNOWN=0 CONTAINER_CREATED=1 CONTAINER_PAUSED=2 CONTAINER_RUNNING=3 CONTAINER_STOPPED=4
  ContainerUpdate: container_id=1 linux=2 ignore_failure=3
  CreateContainerResponse: adjust=1 update=2
  Event: UNKNOWN=0 RUN_POD_SANDBOX=1 STOP_POD_SANDBOX=2 REMOVE_POD_SANDBOX=3 CREATE_CONTAINER=4 POST_CREATE_CONTAINER=5
    START_CONTAINER=6 POST_START_CONTAINER=7 UPDATE_CONTAINER=8 POST_UPDATE_CONTAINER=9 STOP_CONTAINER=10 REMOVE_CONTAINER=11
  EventRequest: pod=1 container=2 resources=3
  HugepageLimit: page_size=1 limit=2
  KeyValue: key=1 value=2
  LinuxCPU: shares=1 quota=2 period=3 cpus=6 mems=7
  LinuxContainer: namespaces=1 devices=2 resources=3 oom_score_adj=4 cgroups_path=5
  LinuxContainerAdjustment: resources=2
  LinuxContainerUpdate: resources=1
  LinuxDevice: path=1 type=2 major=3 minor=4
  LinuxMemory: limit=1 reservation=2 swap=3
  LinuxNamespace: type=1 path=2
  LinuxPodSandbox: pod_overhead=1 pod_resources=2 cgroup_parent=3 cgroups_path=4 namespaces=5
  LinuxResources: memory=1 cpu=2 hugepage_limits=3 unified=6
  Mount: destination=1 type=2 source=3 options=4
  OptionalInt64: value=1
  OptionalUInt64: value=1
  PodSandbox: id=1 name=2 uid=3 namespace=4 labels=5 annotations=6 runtime_handler=7 linux=8 pid=9
  RegisterPluginRequest: plugin_name=1 plugin_idx=2
  StateChangeEvent: event=1 pod=2 container=3
  SynchronizeRequest: pods=1 containers=2 more=3
  SynchronizeResponse: update=1 more=2
  UpdatesResponse: update=1
nri_proto.generated.ttrpc_pb2:
  Request: service=1 method=2 payload=3 timeout_nano=4
  Response: status=1 payload=2
  Status: code=1 message=2
nri_proto.plugin:
  Refusal: {is a: Exception, (): ['*args']}
  Pinning: {(): [cpus='', mems=''], attributes: cpus mems}
  Updates: {}
  Creation:
    (): [pinning=None, 'updates={}', 'env={}', 'mounts={}']
    attributes: env mounts pinning updates
  RuntimeInfo:
    (): [name, version, nri_version='', request_timeout=2.0, config='', is_calling=<function>, pid=0]
    attributes: config is_calling name nri_version pid request_timeout version
  Plugin:
    (): []
    synchronize: {await: [pods, containers]}
    run_pod: {await: [pod]}
    stop_pod: {await: [pod]}
    remove_pod: {await: [pod]}
    create_container: {await: [pod, container]}
    post_create_container: {await: [pod, container]}
    start_container: {await: [pod, container]}
    post_start_container: {await: [pod, container]}
    update_container: {await: [pod, container, requested]}
    post_update_container: {await: [pod, container]}
    stop_container: {await: [pod, container]}
    remove_container: {await: [pod, container]}
    connected: [runtime]
    disconnected: [reason]
    replied: [method, seconds]
    faulted: [method, error]
nri_proto.watchdog:
  Overrun: {is a: Exception, (): ['*args']}
  Watch: {(): [check], __enter__: []}
  Interrupter: {(): [seconds], __call__: []}
  interrupt_after: [seconds]
nri_proto.wire:
  PLUGIN_CONNECTION: {}
  RUNTIME_CONNECTION: {}
  PLUGIN_SERVICE: {}
  RUNTIME_SERVICE: {}
  Call:
    is a: tuple
    (): [stream, service, method, payload, timeout]
    length: '5'
    attributes: method payload service stream timeout
  CallDecoder: {(): [], feed: [data], eof: []}
  encode_registration: [name, index]
  encode_answer: [stream, payload=b'']
  encode_failure: [stream, status, message]
