# yaml-language-server: $schema=../../schema.json
subscriptions:
  - name: cr-events
    owner: sidecar
    tag: sidecar-cr-events
    criteria: CommunicationRequest?status=active,revoked&medium=whatsapp&category:not=identity-resolution
    pending: status=active
    handled_within: 15m
    queue: cr-events
  - name: cr-status-events
    owner: projo
    tag: projo-cr-status-events
    criteria: CommunicationRequest?status=completed,revoked&category:not=identity-resolution
    queue: cr-status-events
  - name: identity-resolution-events
    owner: projo
    tag: projo-identity-resolution-events
    criteria: CommunicationRequest?status=active&category=identity-resolution-required
    queue: identity-resolution-events
  - name: careplan-bootstrap
    owner: projo
    tag: projo-careplan-bootstrap
    criteria: CarePlan?status=active&_tag:not=https://firearrow.io/fhir/careplan-scheduling|scheduled
    queue: fhir-events
queues: [wa-inbound, wa-status, wa-reminder-checks]
