# The configuration for ../inference-servers.yaml.
policies:
  - name: inference
    select: {container: vllm}
    placement: {within: numa, threadsPerCore: 1}
    preferences: {exclusive: true}
