resourceType: ViewDefinition
name: plan_activities
description: One row for each activity of a CarePlan, and one for a plan that has none.
resource: CarePlan
constant:
  - {name: scheduling, valueUri: "https://firearrow.io/fhir/careplan-scheduling"}
select:
  - column:
      - {name: patient_id, path: subject.getReferenceKey(Patient)}
      - {name: status, path: status}
      - {name: scheduled, path: "meta.tag.exists(system = %scheduling and code = 'scheduled')"}
  - forEachOrNull: activity
    column:
      - {name: position, path: "%rowIndex"}
      - {name: activity_status, path: detail.status}
      - {name: frequency, path: detail.scheduled.ofType(Timing).repeat.frequency}
