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
    (): [argument1, '*', --sysfs=None, --machine=None, --config=None, --node-label=None, --explain=False, --explain-only=None,
      --json=False, --svg=None, --all=False, -h=False, --help=False]
    argument1: repeats value
    --sysfs: value
    --machine: value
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
    'kubernetes={}']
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
        'defragment={}']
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
  kubernetes:
    (): ['*', priorities=true, events=true, nodeResourceTopology=true, topologyPolicy="best-effort", waitSeconds=0.1]
    topologyPolicy: best-effort single-numa-node
filters: freeCpus localMemory nodeAffinity podAffinity podAntiAffinity taints wholeCores within
scorers: affinity balanced devices fewestCaches leastRequested mostRequested spreadReplicas wholeCores
profiles: pack spread
annotations:
  nearfar/NAME: affinity allow.topologyhints anti-affinity cold-start cpu.preserve deny.topologyhints hide-hyperthreads
    memory-type memory.preserve movable pick-resources-by-hints pin-memory placement prefer-cpu-priority prefer-isolated-cpus
    prefer-reserved-cpus prefer-shared-cpus priority require-isolated-cpus strict.topologyhints tags topologyhints
    unlimited-burstable
  NAME.nearfar: allow.topologyhints cold-start cpu.preserve deny.topologyhints hide-hyperthreads memory-type memory.preserve
    movable pick-resources-by-hints pin-memory prefer-cpu-priority prefer-isolated-cpus prefer-reserved-cpus prefer-shared-cpus
    priority require-isolated-cpus strict.topologyhints tags topologyhints unlimited-burstable
  NAME.nearfar/pod: allow.topologyhints cold-start cpu.preserve deny.topologyhints hide-hyperthreads memory-type
    memory.preserve movable pick-resources-by-hints pin-memory prefer-cpu-priority prefer-isolated-cpus prefer-reserved-cpus
    prefer-shared-cpus priority require-isolated-cpus strict.topologyhints tags topologyhints unlimited-burstable
  NAME.nearfar/container.app: allow.topologyhints cold-start cpu.preserve deny.topologyhints hide-hyperthreads memory-type
    memory.preserve movable pick-resources-by-hints pin-memory prefer-cpu-priority prefer-isolated-cpus prefer-reserved-cpus
    prefer-shared-cpus priority require-isolated-cpus strict.topologyhints tags topologyhints unlimited-burstable
  resource-policy.nri.io/NAME: affinity allow.topologyhints anti-affinity cold-start cpu.preserve deny.topologyhints
    hide-hyperthreads memory-type memory.preserve pick-resources-by-hints prefer-cpu-priority prefer-isolated-cpus
    prefer-reserved-cpus prefer-shared-cpus require-isolated-cpus strict.topologyhints topologyhints unlimited-burstable
  NAME.resource-policy.nri.io: allow.topologyhints cold-start cpu.preserve deny.topologyhints hide-hyperthreads
    memory-type memory.preserve pick-resources-by-hints prefer-cpu-priority prefer-isolated-cpus prefer-reserved-cpus
    prefer-shared-cpus require-isolated-cpus strict.topologyhints topologyhints unlimited-burstable
  NAME.resource-policy.nri.io/pod: allow.topologyhints cold-start cpu.preserve deny.topologyhints hide-hyperthreads
    memory-type memory.preserve pick-resources-by-hints prefer-cpu-priority prefer-isolated-cpus prefer-reserved-cpus
    prefer-shared-cpus require-isolated-cpus strict.topologyhints topologyhints unlimited-burstable
  NAME.resource-policy.nri.io/container.app: allow.topologyhints cold-start cpu.preserve deny.topologyhints hide-hyperthreads
    memory-type memory.preserve pick-resources-by-hints prefer-cpu-priority prefer-isolated-cpus prefer-reserved-cpus
    prefer-shared-cpus require-isolated-cpus strict.topologyhints topologyhints unlimited-burstable
  cri-resource-manager.intel.com/NAME: affinity allow.topologyhints anti-affinity cold-start cpu.preserve deny.topologyhints
    hide-hyperthreads memory-type memory.preserve pick-resources-by-hints prefer-cpu-priority prefer-isolated-cpus
    prefer-reserved-cpus prefer-shared-cpus require-isolated-cpus strict.topologyhints topologyhints unlimited-burstable
  NAME.cri-resource-manager.intel.com: allow.topologyhints cold-start cpu.preserve deny.topologyhints hide-hyperthreads
    memory-type memory.preserve pick-resources-by-hints prefer-cpu-priority prefer-isolated-cpus prefer-reserved-cpus
    prefer-shared-cpus require-isolated-cpus strict.topologyhints topologyhints unlimited-burstable
  NAME.cri-resource-manager.intel.com/pod: allow.topologyhints cold-start cpu.preserve deny.topologyhints hide-hyperthreads
    memory-type memory.preserve pick-resources-by-hints prefer-cpu-priority prefer-isolated-cpus prefer-reserved-cpus
    prefer-shared-cpus require-isolated-cpus strict.topologyhints topologyhints unlimited-burstable
  NAME.cri-resource-manager.intel.com/container.app: allow.topologyhints cold-start cpu.preserve deny.topologyhints
    hide-hyperthreads memory-type memory.preserve pick-resources-by-hints prefer-cpu-priority prefer-isolated-cpus
    prefer-reserved-cpus prefer-shared-cpus require-isolated-cpus strict.topologyhints topologyhints unlimited-burstable
annotations with exact resources: intel.com/resources noderesource.dev/resources
fields and values in the schemas:
  affinity.schema.json: =AlwaysTrue =Equals =Exists =In =Matches =MatchesAny =MatchesNone =MatchesNot =NotEqual
    =NotExist =NotExists =NotIn key match operator scope values weight
  annotations.schema.json: =0 =1 =F =FALSE =False =T =TRUE =True =default =die =f =false =glob =high =l3 =l3cache
    =low =machine =none =normal =numa =package =prefix =socket =system =t =true duration paths type
  configuration.schema.json: =NoExecute =NoSchedule =PreferNoSchedule =all =best-effort =cgroup =die =dram =guaranteed
    =hbm =l3 =machine =none =numa =observe =pmem =requests =runtime =single-numa-node =socket =use antiAffinity
    apply by colocateNamespaces colocatePods container containers coolDownSeconds count cpu cpus critical daemonSets
    defaultProfile defaultTypes defragment devices driftIntervalSeconds duplicates effect enabled events filters
    freeCaches freeCores high includeIgnored intervalSeconds key kubernetes labels largestGroup leastGain leaveOut
    liftQuota localStorage low memory memoryMiB migrateLimitMiB mountTable movesPerMinute namespace nodeAffinity
    nodeResourceTopology nodeSelector overrides ownerless pinUnlimited placementFile pod podResourcesSocket preemption
    preferIsolatedCPUs preferSharedCPUs pressurePercent priorities profiles promote rebalancer rescanIntervalSeconds
    reserved reservedPoolNamespaces ruleWeight scorers sharedLevel spentBudget startWaitSeconds strategies strict
    swaps tags taints tolerated topologyPolicy trustedNamespaces unlimitedBurstable utilization value waitSeconds
    weight zone zones
  placement.schema.json: = =DoesNotExist =Equal =Exists =Gt =In =Lt =NoExecute =NoSchedule =NotIn =PreferNoSchedule
    affinity containers effect key labelSelector matchExpressions matchFields matchLabelKeys matchLabels mismatchLabelKeys
    namespaceSelector namespaces nearDevices nodeAffinity nodeName nodeSelector nodeSelectorTerms operator podAffinity
    podAffinityTerm podAntiAffinity preference preferredDuringSchedulingIgnoredDuringExecution profile requiredDuringSchedulingIgnoredDuringExecution
    requiredDuringSchedulingRequiredDuringExecution tolerationSeconds tolerations topologyKey value values weight
    wholeCores within
