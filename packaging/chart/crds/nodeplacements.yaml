# Helm creates this only at the first install, and never changes or deletes it. After an upgrade from a
# version without it, run `kubectl apply -f` on this file.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodeplacements.nearfar.internal
spec:
  group: nearfar.internal
  scope: Cluster
  names:
    kind: NodePlacement
    plural: nodeplacements
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Agent, type: string, jsonPath: .agent.state}
        - {name: Containers, type: integer, jsonPath: .summary.containers}
        - {name: Free CPUs, type: integer, jsonPath: .summary.freeCpus}
        - {name: In one node, type: integer, jsonPath: .summary.mostInOneNode}
        - {name: Unmet rules, type: integer, jsonPath: .summary.unmetRules}
        - {name: Refusals, type: integer, jsonPath: .summary.refusals}
      schema:
        openAPIV3Schema:
          description: Where the containers of one node run, as its nearfar agent last said.
          type: object
          # A newer agent's fields must not be dropped, since Helm does not upgrade this definition.
          x-kubernetes-preserve-unknown-fields: true
          required: [format]
          properties:
            format:
              description: The version of the contents. A reader uses only a format that it knows.
              type: integer
            agent:
              description: The agent's version, the uid of its pod, and its state.
              type: object
              x-kubernetes-preserve-unknown-fields: true
            summary:
              description: What is free, and how many rules are unmet.
              type: object
              x-kubernetes-preserve-unknown-fields: true
            pods:
              description: The uids of the pods that the state includes.
              type: array
              items: {type: string}
            problems:
              description: Refused containers, and those whose hard rules do not hold.
              type: array
              items:
                type: object
                x-kubernetes-preserve-unknown-fields: true
            state:
              description: The machine, the settings and each container's place, as zlib-compressed JSON.
              type: string
              format: byte
