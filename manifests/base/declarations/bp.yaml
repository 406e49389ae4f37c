resourceType: ViewDefinition
name: bp
description: One row for each blood pressure, which is an Observation with a systolic or a diastolic component.
resource: Observation
where:
  - path: component.code.coding.exists(code = '8480-6' or code = '8462-4')
select:
  - column:
      - name: patient_id
        path: subject.getReferenceKey(Patient)
      - name: effective
        path: (effective.ofType(dateTime) | effective.ofType(instant) | effective.ofType(Period).start)
        type: dateTime
      - name: systolic
        path: component.where(code.coding.exists(code = '8480-6')).value.ofType(Quantity).value
        type: decimal
      - name: diastolic
        path: component.where(code.coding.exists(code = '8462-4')).value.ofType(Quantity).value
        type: decimal
