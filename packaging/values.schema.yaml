# The source of chart/values.schema.json. generate.py adds `config`, from the configuration's own schema.
$schema: https://json-schema.org/draft/2020-12/schema
title: Values of the nearfar chart
type: object
additionalProperties: false
required: [image, config, logLevel, metrics, host, releaseOnUninstall, maxUnavailable, podLabels]
properties:
  global: {type: object}
  enabled: {type: boolean, description: Not read here; a parent chart's condition may name it.}
  image:
    type: object
    additionalProperties: false
    required: [repository, pullPolicy]
    properties:
      <<: &image
        repository: {type: string, minLength: 1}
        tag: {type: string}
        digest: {type: string, pattern: "^(sha256:[0-9a-f]{64})?$"}
        pullPolicy: {enum: [Always, IfNotPresent, Never]}
      pullSecrets: {type: array, items: {type: string, minLength: 1}}
  logLevel: {enum: [debug, info, warning, error]}
  metrics:
    type: object
    additionalProperties: false
    required: [host, port]
    properties:
      host: {type: string, pattern: "^[0-9A-Fa-f.:]+$"}
      port: &port {type: integer, minimum: 1024, maximum: 65535}
  host:
    type: object
    additionalProperties: false
    required: [nriSocket]
    properties:
      nriSocket: {type: string, pattern: "^/.+/[A-Za-z0-9._-]+$"}
      kubeletDirectory: &pathOrNothing {type: string, pattern: "^(/.+)?$"}
      networkNamespaces: *pathOrNothing
      mountTable: *pathOrNothing
      keepQuietMounts: {type: boolean}
  releaseOnUninstall:
    type: object
    additionalProperties: false
    required: [enabled, timeoutSeconds]
    properties:
      enabled: {type: boolean}
      timeoutSeconds: {type: integer, minimum: 1, maximum: 86400}
  resources: {type: object}
  priorityClassName: {type: string}
  maxUnavailable:
    anyOf:
      - {type: integer, minimum: 1}
      - {type: string, pattern: "^([1-9][0-9]?|100)%$"}
  nodeSelector: &strings {type: object, additionalProperties: {type: string}}
  affinity: {type: object}
  tolerations: {type: array, items: {type: object}}
  podAnnotations: *strings
  podLabels: *strings
  admissionPolicy: &switch
    type: object
    additionalProperties: false
    properties:
      enabled: {type: boolean}
  viewerRole: *switch
  scheduler:
    type: object
    additionalProperties: false
    properties:
      enabled: {type: boolean}
      extenderOnly: {type: boolean}
      name:
        type: string
        pattern: "^[a-z0-9]([-a-z0-9.]{0,61}[a-z0-9])?$"
      replicas: {type: integer, minimum: 0}
      extender:
        type: object
        additionalProperties: false
        required: [port, metricsPort, weight, timeoutSeconds, ignorable]
        properties:
          port: *port
          metricsPort: *port
          weight: {type: integer, minimum: 1, maximum: 100}
          timeoutSeconds: &seconds {type: integer, minimum: 1, maximum: 600}
          ignorable: {type: boolean}
          resources: {type: object}
      kubeScheduler:
        type: object
        additionalProperties: false
        required: [image]
        properties:
          image:
            type: object
            additionalProperties: false
            required: [repository, pullPolicy]
            properties: *image
          resources: {type: object}
          extraArgs: {type: array, items: {type: string, pattern: "^-"}}
          leaderElection:
            type: object
            additionalProperties: false
            properties:
              leaseDuration: &duration {type: string, pattern: "^([0-9]+[hms])+$"}
              renewDeadline: *duration
              retryPeriod: *duration
          profile:
            type: object
            additionalProperties: false
            properties:
              plugins: {type: object}
              percentageOfNodesToScore: {type: integer, minimum: 0, maximum: 100}
              pluginConfig: {type: array, items: {type: object}}
      descheduling:
        type: object
        additionalProperties: false
        properties:
          enabled: {type: boolean}
          dryRun: {type: boolean}
          afterSeconds: &upToADay {type: number, minimum: 0, maximum: 86400}
          intervalSeconds: *upToADay
          retries: {type: integer, minimum: 0, maximum: 100}
      probeTimeoutSeconds: *seconds
      priorityClassName: {type: string}
      nodeSelector: *strings
      affinity: {type: object}
      tolerations: {type: array, items: {type: object}}
      podAnnotations: *strings
      podLabels: *strings
  monitoring:
    type: object
    additionalProperties: false
    properties:
      podMonitor:
        type: object
        additionalProperties: false
        properties:
          enabled: {type: boolean}
          labels: *strings
          interval: {type: string, pattern: "^([0-9]+h)?([0-9]+m)?([0-9]+s)?$"}
          metricRelabelings: {type: array, items: {type: object}}
      prometheusRule:
        type: object
        additionalProperties: false
        properties:
          enabled: {type: boolean}
          labels: *strings
          alertLabels:
            type: object
            propertyNames: {pattern: "^[A-Za-z_][A-Za-z0-9_]*$"}
            additionalProperties: {type: string}
          disabledAlerts: {type: array, items: {type: string}}
          runbookUrl: {type: string, pattern: "^[^#\\s]+$"}
      dashboards:
        type: object
        additionalProperties: false
        properties:
          enabled: {type: boolean}
          labels: *strings
          annotations: *strings
          namespace: {type: string}
