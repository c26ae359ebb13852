# Written by record.py. breaks.py explains the format.
commands:
  nearfar:
    (): ['*', --version=False, -h=False, --help=False]
    --version: switch
    -h: switch
  run:
    (): ['*', --nri-socket=/var/run/nri/nri.sock, --sysfs=/sys, --cgroup-root=/sys/fs/cgroup, --kubelet-dir=/var/lib/kubelet,
      --config=None, --status-socket=/run/nearfar/status.sock, --kubeconfig=None, --node-name=None, --metrics-address=None,
      --plugin-index=90, --log-level=info, --log-format=auto, -h=False, --help=False]
    --nri-socket: $NEARFAR_NRI_SOCKET value
    --sysfs: $NEARFAR_SYSFS value
    --cgroup-root: $NEARFAR_CGROUP_ROOT value
    --kubelet-dir: $NEARFAR_KUBELET_DIR value
    --config: $NEARFAR_CONFIG value
    --status-socket: $NEARFAR_STATUS_SOCKET value
    --kubeconfig: value
    --node-name: $NODE_NAME value
    --metrics-address: value
    --plugin-index: value
    --log-level: =debug =error =info =warning value
    --log-format: =auto =json =text value
    -h: switch
  scheduler:
    (): ['*', --listen, --kubeconfig=None, --metrics-address=None, --deschedule=False, --deschedule-dry-run=False,
      --deschedule-after=300.0, --deschedule-interval=10.0, --deschedule-retries=2, --deschedule-lease=kube-system/nearfar-descheduler,
      --log-level=info, --log-format=auto, -h=False, --help=False]
    --listen: value
    --kubeconfig: value
    --metrics-address: value
    --deschedule: switch
    --deschedule-dry-run: switch
    --deschedule-after: value
    --deschedule-interval: value
    --deschedule-retries: value
    --deschedule-lease: value
    --log-level: =debug =error =info =warning value
    --log-format: =auto =json =text value
    -h: switch
  status:
    (): ['*', --status-socket=/run/nearfar/status.sock, --json=False, --svg=None, --all=False, --watch=False, -w=False,
      --interval=1.0, -h=False, --help=False]
    --status-socket: $NEARFAR_STATUS_SOCKET value
    --json: switch
    --svg: value
    --all: switch
    --watch: switch
    --interval: value
    -h: switch
  top:
    (): ['*', --status-socket=/run/nearfar/status.sock, --json=False, --interval=2.0, -h=False, --help=False]
    --status-socket: $NEARFAR_STATUS_SOCKET value
    --json: switch
    --interval: value
    -h: switch
  explain:
    (): [argument1, '*', --status-socket=/run/nearfar/status.sock, --json=False, -h=False, --help=False]
    argument1: value
    --status-socket: $NEARFAR_STATUS_SOCKET value
    --json: switch
    -h: switch
  topology:
    (): ['*', --sysfs=None, --machine=None, --json=False, --svg=None, -h=False, --help=False]
    --sysfs: value
    --machine: value
    --json: switch
    --svg: value
    -h: switch
  plan:
    (): [argument1, '*', --sysfs=None, --machine=None, --nodes=None, --config=None, --node-label=None, --explain=False,
      --explain-only=None, --json=False, --svg=None, --all=False, -h=False, --help=False]
    argument1: repeats value
    --sysfs: value
    --machine: value
    --nodes: repeats value
    --config: value
    --node-label: repeats value
    --explain: switch
    --explain-only: repeats value
    --json: switch
    --svg: value
    --all: switch
    -h: switch
  lint:
    (): [argument1=None, '*', --config=None, --json=False, -h=False, --help=False]
    argument1: repeats value
    --config: value
    --json: switch
    -h: switch
  migrate:
    (): [argument1, '*', -h=False, --help=False]
    argument1: repeats value
    -h: switch
  doctor:
    (): ['*', --nri-socket=/var/run/nri/nri.sock, --sysfs=/sys, --cgroup-root=/sys/fs/cgroup, --kubelet-dir=/var/lib/kubelet,
      --config=None, --status-socket=/run/nearfar/status.sock, --json=False, -h=False, --help=False]
    --nri-socket: $NEARFAR_NRI_SOCKET value
    --sysfs: $NEARFAR_SYSFS value
    --cgroup-root: $NEARFAR_CGROUP_ROOT value
    --kubelet-dir: $NEARFAR_KUBELET_DIR value
    --config: $NEARFAR_CONFIG value
    --status-socket: $NEARFAR_STATUS_SOCKET value
    --json: switch
    -h: switch
  rebalance:
    (): ['*', --dry-run=False, --status-socket=/run/nearfar/status.sock, --json=False, -h=False, --help=False]
    --dry-run: switch
    --status-socket: $NEARFAR_STATUS_SOCKET value
    --json: switch
    -h: switch
  release:
    (): ['*', --undo=False, --status-socket=/run/nearfar/status.sock, --json=False, -h=False, --help=False]
    --undo: switch
    --status-socket: $NEARFAR_STATUS_SOCKET value
    --json: switch
    -h: switch
variables named in the source: KUBERNETES_SERVICE_HOST KUBERNETES_SERVICE_PORT NEARFAR_STATUS_SOCKET NEARFAR_SYSFS
  NODE_NAME NO_COLOR NRI_PLUGIN_IDX NRI_PLUGIN_NAME NRI_PLUGIN_SOCKET POD_UID
configuration:
  (): ['*', 'reserved={}', sharedLevel="machine", 'trustedNamespaces=["kube-system"]', apply="cgroup", 'zones=[]',
    'tags=[]', preferSharedCPUs=false, preferIsolatedCPUs=true, unlimitedBurstable=null, colocatePods=false, colocateNamespaces=false,
    'reservedPoolNamespaces=[]', defaultProfile="spread", 'profiles={}', preemption=true, liftQuota=true, placementFile="guaranteed",
    startWaitSeconds=0.25, driftIntervalSeconds=5, rescanIntervalSeconds=60, 'memory={}', 'devices={}', 'rebalancer={}',
    'kubernetes={}', 'metrics={}', 'policies=[]', 'quiet={}', 'cpuClasses={}', 'measure={}']
  reserved: {(): ['*', cpus=null, count=null, strict=false, memoryMiB=0]}
  sharedLevel: l3 machine numa socket
  apply: cgroup observe runtime
  zones:
    (): ['*', cpus=null, zone=null, 'labels={}', 'taints=[]']
    taints:
      (): ['*', key, effect, value=""]
      effect: NoExecute NoSchedule PreferNoSchedule
  tags: {(): ['*', tags, namespace="*", pod="*", container="*"]}
  unlimitedBurstable: die l3 machine numa socket
  profiles: {(): ['*', 'filters=[]', scorers=null]}
  placementFile: all guaranteed none
  memory:
    (): ['*', migrateLimitMiB=256, 'defaultTypes=["dram"]', pinUnlimited=false, pressurePercent=10]
    defaultTypes: dram hbm pmem
  devices:
    (): ['*', weight=10, podResourcesSocket="/var/lib/kubelet/pod-resources/kubelet.sock", mountTable="/proc/1/mountinfo",
      waitSeconds=0.1]
  rebalancer:
    (): ['*', intervalSeconds=30, coolDownSeconds=30, movesPerMinute=60, 'leaveOut={}', 'strategies={}']
    leaveOut:
      (): ['*', critical=true, daemonSets=true, ownerless=false, localStorage=false, spentBudget=false]
    strategies:
      (): ['*', 'antiAffinity={}', 'nodeAffinity={}', 'promote={}', 'ruleWeight={}', 'duplicates={}', 'utilization={}',
        'defragment={}', 'contention={}']
      antiAffinity: {(): ['*', enabled=true, includeIgnored=false]}
      nodeAffinity: {(): ['*', enabled=true, includeIgnored=false]}
      promote: {(): ['*', enabled=true]}
      ruleWeight: {(): ['*', enabled=true, leastGain=1, largestGroup=6, swaps=24]}
      duplicates: {(): ['*', enabled=true, tolerated=1]}
      utilization:
        (): ['*', enabled=true, by="requests", 'low={}', 'high={}']
        by: requests use
        low: {(): ['*', cpu=30, memory=30, containers=null]}
        high: {(): ['*', cpu=80, memory=80, containers=null]}
      defragment: {(): ['*', enabled=true, freeCores=1, freeCaches=1]}
      contention:
        (): ['*', enabled=false, waitPercent=10, samples=3, reliefPercent=30, retrySeconds=600]
  kubernetes:
    (): ['*', priorities=true, events=true, nodeResourceTopology=true, topologyPolicy="best-effort", waitSeconds=0.1,
      nodePlacement=false, placedEvents=false]
    topologyPolicy: best-effort single-numa-node
  metrics: {(): ['*', perContainer=false, maxContainers=250]}
  policies:
    (): ['*', name, select, 'placement={}', 'preferences={}', affinity=null, anti-affinity=null, enforce=false]
    select:
      (): ['*', namespace="*", pod="*", container="*", 'labels={}', qos=null, wholeCPUs=null]
      qos: BestEffort Burstable Guaranteed
  quiet:
    (): ['*', default="none", allowed="none", 'claimableInterrupts=[]']
    default: full interrupts none processes
    allowed: full interrupts none processes
  cpuClasses:
    (): ['*', 'namespaces=[]', resumeLatencyMicroseconds=null, governor=null, minFrequencyMHz=null, maxFrequencyMHz=null]
  measure: {(): ['*', intervalSeconds=10]}
filters: freeCpus localMemory nodeAffinity podAffinity podAntiAffinity taints wholeCores within
scorers: affinity balanced devices fewestCaches fullestCache leastLoaded leastRequested mostRequested spreadReplicas
  tightestZone wholeCores
profiles: pack spread
annotations:
  nearfar/NAME: affinity allow.topologyhints anti-affinity cold-start cpu-class cpu.preserve deny.topologyhints
    exclusive hide-hyperthreads memory-type memory.preserve movable pick-resources-by-hints pin-memory placement
    prefer-cpu-priority prefer-isolated-cpus prefer-reserved-cpus prefer-shared-cpus priority quiet require-isolated-cpus
    strict.topologyhints tags topologyhints unlimited-burstable
  NAME.nearfar: allow.topologyhints cold-start cpu-class cpu.preserve deny.topologyhints exclusive hide-hyperthreads
    memory-type memory.preserve movable pick-resources-by-hints pin-memory prefer-cpu-priority prefer-isolated-cpus
    prefer-reserved-cpus prefer-shared-cpus priority quiet require-isolated-cpus strict.topologyhints tags topologyhints
    unlimited-burstable
  NAME.nearfar/pod: allow.topologyhints cold-start cpu-class cpu.preserve deny.topologyhints exclusive hide-hyperthreads
    memory-type memory.preserve movable pick-resources-by-hints pin-memory prefer-cpu-priority prefer-isolated-cpus
    prefer-reserved-cpus prefer-shared-cpus priority quiet require-isolated-cpus strict.topologyhints tags topologyhints
    unlimited-burstable
  NAME.nearfar/container.app: allow.topologyhints cold-start cpu-class cpu.preserve deny.topologyhints exclusive
    hide-hyperthreads memory-type memory.preserve movable pick-resources-by-hints pin-memory prefer-cpu-priority
    prefer-isolated-cpus prefer-reserved-cpus prefer-shared-cpus priority quiet require-isolated-cpus strict.topologyhints
    tags topologyhints unlimited-burstable
  resource-policy.nri.io/NAME: affinity allow.topologyhints anti-affinity cold-start cpu-class cpu.preserve deny.topologyhints
    hide-hyperthreads memory-type memory.preserve pick-resources-by-hints prefer-cpu-priority prefer-isolated-cpus
    prefer-reserved-cpus prefer-shared-cpus require-isolated-cpus strict.topologyhints topologyhints unlimited-burstable
  NAME.resource-policy.nri.io: allow.topologyhints cold-start cpu-class cpu.preserve deny.topologyhints hide-hyperthreads
    memory-type memory.preserve pick-resources-by-hints prefer-cpu-priority prefer-isolated-cpus prefer-reserved-cpus
    prefer-shared-cpus require-isolated-cpus strict.topologyhints topologyhints unlimited-burstable
  NAME.resource-policy.nri.io/pod: allow.topologyhints cold-start cpu-class cpu.preserve deny.topologyhints hide-hyperthreads
    memory-type memory.preserve pick-resources-by-hints prefer-cpu-priority prefer-isolated-cpus prefer-reserved-cpus
    prefer-shared-cpus require-isolated-cpus strict.topologyhints topologyhints unlimited-burstable
  NAME.resource-policy.nri.io/container.app: allow.topologyhints cold-start cpu-class cpu.preserve deny.topologyhints
    hide-hyperthreads memory-type memory.preserve pick-resources-by-hints prefer-cpu-priority prefer-isolated-cpus
    prefer-reserved-cpus prefer-shared-cpus require-isolated-cpus strict.topologyhints topologyhints unlimited-burstable
  cri-resource-manager.intel.com/NAME: affinity allow.topologyhints anti-affinity cold-start cpu-class cpu.preserve
    deny.topologyhints hide-hyperthreads memory-type memory.preserve pick-resources-by-hints prefer-cpu-priority
    prefer-isolated-cpus prefer-reserved-cpus prefer-shared-cpus require-isolated-cpus strict.topologyhints topologyhints
    unlimited-burstable
  NAME.cri-resource-manager.intel.com: allow.topologyhints cold-start cpu-class cpu.preserve deny.topologyhints
    hide-hyperthreads memory-type memory.preserve pick-resources-by-hints prefer-cpu-priority prefer-isolated-cpus
    prefer-reserved-cpus prefer-shared-cpus require-isolated-cpus strict.topologyhints topologyhints unlimited-burstable
  NAME.cri-resource-manager.intel.com/pod: allow.topologyhints cold-start cpu-class cpu.preserve deny.topologyhints
    hide-hyperthreads memory-type memory.preserve pick-resources-by-hints prefer-cpu-priority prefer-isolated-cpus
    prefer-reserved-cpus prefer-shared-cpus require-isolated-cpus strict.topologyhints topologyhints unlimited-burstable
  NAME.cri-resource-manager.intel.com/container.app: allow.topologyhints cold-start cpu-class cpu.preserve deny.topologyhints
    hide-hyperthreads memory-type memory.preserve pick-resources-by-hints prefer-cpu-priority prefer-isolated-cpus
    prefer-reserved-cpus prefer-shared-cpus require-isolated-cpus strict.topologyhints topologyhints unlimited-burstable
annotations with exact resources: intel.com/resources noderesource.dev/resources
fields and values in the schemas:
  affinity.schema.json: =AlwaysTrue =Equals =Exists =In =Matches =MatchesAny =MatchesNone =MatchesNot =NotEqual
    =NotExist =NotExists =NotIn key match operator scope values weight
  annotations.schema.json: =0 =1 =F =FALSE =False =T =TRUE =True =claim-first =default =die =f =false =full =glob
    =high =interrupts =l3 =l3cache =low =machine =mask-first =none =normal =numa =package =prefix =processes =socket
    =system =t =true claim duration mask mode paths type
  configuration.schema.json: = =0 =1 =AlwaysTrue =BestEffort =Burstable =DoNotSchedule =DoesNotExist =Equal =Equals
    =Exists =F =FALSE =False =Gt =Guaranteed =Honor =Ignore =In =Lt =Matches =MatchesAny =MatchesNone =MatchesNot
    =NoExecute =NoSchedule =NotEqual =NotExist =NotExists =NotIn =PreferNoSchedule =ScheduleAnyway =T =TRUE =True
    =all =best-effort =cgroup =claim-first =default =die =dram =f =false =fewest =full =glob =guaranteed =hbm =high
    =interrupts =l3 =l3cache =low =machine =mask-first =none =normal =numa =observe =pack =package =pmem =prefix
    =processes =requests =runtime =single-numa-node =socket =spread =system =t =true =use affinity allow.topologyhints
    allowed anti-affinity antiAffinity apply by claim claimableInterrupts cold-start colocateNamespaces colocatePods
    container containers contention coolDownSeconds count cpu cpu-class cpu.preserve cpuClasses cpus critical daemonSets
    default defaultProfile defaultTypes defragment deny.topologyhints devices distribute distributeOver driftIntervalSeconds
    duplicates duration effect enabled enforce events exclusive filters freeCaches freeCores governor hide-hyperthreads
    high includeIgnored intervalSeconds irq-affinity key kubernetes labelSelector labels largestGroup leastGain
    leaveOut liftQuota localMemory localStorage low mask match matchExpressions matchFields matchLabelKeys matchLabels
    maxContainers maxFrequencyMHz maxSkew measure memory memory-type memory.preserve memoryMiB metrics migrateLimitMiB
    minDomains minFrequencyMHz mismatchLabelKeys mode mountTable movable movesPerMinute name namespace namespaceSelector
    namespaces nearDevices nodeAffinity nodeAffinityPolicy nodeName nodePlacement nodeResourceTopology nodeSelector
    nodeSelectorTerms nodeTaintsPolicy operator overrides own ownerless paths perContainer pick-resources-by-hints
    pin-memory pinUnlimited placedEvents placement placementFile pod podAffinity podAffinityTerm podAntiAffinity
    podResourcesSocket policies preemption prefer-cpu-priority prefer-isolated-cpus prefer-reserved-cpus prefer-shared-cpus
    preferIsolatedCPUs preferSharedCPUs preference preferences preferredDuringSchedulingIgnoredDuringExecution pressurePercent
    priorities priority profile profiles promote qos quiet rebalancer reliefPercent require-isolated-cpus requiredDuringSchedulingIgnoredDuringExecution
    requiredDuringSchedulingRequiredDuringExecution rescanIntervalSeconds reserved reservedPoolNamespaces resumeLatencyMicroseconds
    retrySeconds ruleWeight samples scope scorers select sharedLevel spentBudget startWaitSeconds strategies strict
    strict.topologyhints swaps tags taints threadsPerCore tolerated tolerationSeconds tolerations topologyKey topologyPolicy
    topologySpreadConstraints topologyhints trustedNamespaces type unlimited-burstable unlimitedBurstable utilization
    value values waitPercent waitSeconds weight whenUnsatisfiable wholeCPUs wholeCores within zone zones
  placement.schema.json: = =DoNotSchedule =DoesNotExist =Equal =Exists =Gt =Honor =Ignore =In =Lt =NoExecute =NoSchedule
    =NotIn =PreferNoSchedule =ScheduleAnyway =all =fewest affinity containers distribute distributeOver effect key
    labelSelector localMemory matchExpressions matchFields matchLabelKeys matchLabels maxSkew minDomains mismatchLabelKeys
    namespaceSelector namespaces nearDevices nodeAffinity nodeAffinityPolicy nodeName nodeSelector nodeSelectorTerms
    nodeTaintsPolicy operator own podAffinity podAffinityTerm podAntiAffinity preference preferredDuringSchedulingIgnoredDuringExecution
    profile requiredDuringSchedulingIgnoredDuringExecution requiredDuringSchedulingRequiredDuringExecution threadsPerCore
    tolerationSeconds tolerations topologyKey topologySpreadConstraints value values weight whenUnsatisfiable wholeCores
    within
