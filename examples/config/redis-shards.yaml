# The configuration for ../redis-shards.yaml.
policies:
  - name: redis
    select: {labels: {app: redis}, container: redis}
    placement:
      own: l3
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: socket
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: redis}}
    preferences: {exclusive: true}
