# The configuration for ../services-lend-to-batch.yaml.
policies:
  - name: services-lend
    select: {labels: {tier: service}}
    preferences: {lend: true}
