resourceType: ViewDefinition
name: messages
description: One row for each CommunicationRequest, without its text.
resource: CommunicationRequest
select:
  - column:
      - {name: patient_id, path: subject.getReferenceKey(Patient)}
      - {name: status, path: status}
      - name: authored
        path: authoredOn
        tag:
          - {name: ansi/type, value: TIMESTAMP WITH TIME ZONE}
          - {name: operator/index, value: "true"}
      - {name: media, path: medium.coding.code, collection: true}
      - {name: categories, path: category.coding.code, collection: true}
