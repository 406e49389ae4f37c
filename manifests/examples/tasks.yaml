resourceType: ViewDefinition
name: tasks
description: One row for each Task, with the plan that it comes from and when it is due.
resource: Task
select:
  - column:
      - {name: patient_id, path: for.getReferenceKey(Patient)}
      - {name: plan_id, path: basedOn.getReferenceKey(CarePlan).first()}
      - {name: status, path: status}
      - name: due
        path: executionPeriod.start
        tag:
          - {name: ansi/type, value: TIMESTAMP WITH TIME ZONE}
          - {name: operator/index, value: "true"}
