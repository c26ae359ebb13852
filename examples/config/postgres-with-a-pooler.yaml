# The configuration for ../postgres-with-a-pooler.yaml.
policies:
  - name: databases
    select: {labels: {app: pg}, container: postgres}
    placement: {within: numa, wholeCores: true}
    preferences: {exclusive: true}
