resourceType: ViewDefinition
name: messages
description: One row for each CommunicationRequest, without its text.
resource: CommunicationRequest
select:
  - column:
      - {name: patient_id, path: subject.getReferenceKey(Patient)}
      - {name: status, path: status}
      - {name: authored, path: authoredOn}
      - {name: media, path: medium.coding.code, collection: true}
      - {name: categories, path: category.coding.code, collection: true}
