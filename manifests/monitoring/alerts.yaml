# Prometheus alert rules. alerts_test.yaml tests them.
groups:
  - name: fhir-operator
    rules:
      - alert: FhirOperatorDown
        expr: absent(fhir_operator_healthy)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No operator is being scraped."
          runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#overdue
      - alert: FhirOperatorJobOverdue
        expr: |-
          min by (name) (
            (time() - (fhir_operator_job_last_success_timestamp_seconds > 0) or time() - fhir_operator_job_last_success_timestamp_seconds * 0 - on (instance) group_left process_start_time_seconds)
            - fhir_operator_job_overdue_after_seconds
          ) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The job {{ $labels.name }} has gone too long without a success."
          runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#overdue
      - alert: FhirOperatorSubscriptionDown
        expr: max by (subscription) (fhir_operator_subscription_delivering) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.subscription }} is not active as declared, so patients may get no messages."
          runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#missing
      - alert: FhirOperatorSubscriptionDoubled
        expr: min by (subscription) (fhir_operator_subscription_copies) > 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.subscription }} has several copies, so patients get each message more than once."
          runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#doubled
      - alert: FhirOperatorSilent
        expr: max(fhir_operator_problems{kind="silent"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The server's messages do not reach the queues."
          runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#silent
      - alert: FhirOperatorMissed
        expr: max(fhir_operator_problems{kind="missed"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Some patients have missed a message, or may have."
          runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#missed
      - alert: FhirOperatorUnhandled
        expr: max(fhir_operator_problems{kind="unhandled"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Some messages have not been handled in time."
          runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#unhandled
      - alert: FhirOperatorBadCriteria
        expr: max(fhir_operator_problems{kind="bad-criteria"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A live Subscription has criteria that break the deliveries of all."
          runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#bad-criteria
      - alert: FhirOperatorPlansUncovered
        expr: max(fhir_operator_plans{state="uncovered"}) > 0
        for: 70m
        labels: {severity: critical}
        annotations:
          summary: "Some active CarePlans get no reminders."
          runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#uncovered
      - alert: FhirOperatorPlansDoubled
        expr: max(fhir_operator_plans{state="doubled"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Some active CarePlans get each reminder twice."
          runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#doubled
      - alert: FhirOperatorPlansExpiring
        expr: max(fhir_operator_plans{state="expiring"}) > 0
        for: 70m
        labels: {severity: warning}
        annotations:
          summary: "The due events of some CarePlans end within three days."
          runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#expiring
      - alert: FhirOperatorQueueStalled
        expr: max(fhir_operator_problems{kind="stalled"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A main queue is not being read."
          runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#stalled
      - alert: FhirOperatorPoison
        expr: max by (queue) (fhir_operator_queue_messages{queue=~".+-poison"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.queue }} holds messages, which may expire in seven days."
          runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#poison
      - alert: FhirOperatorViewLagging
        expr: min by (view) (fhir_operator_view_lag_seconds) > scalar(max(fhir_operator_job_overdue_after_seconds{name="sweep"}))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The view {{ $labels.view }} is behind the server."
          runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#lagging
      - alert: FhirOperatorNeedsAPerson
        expr: max by (kind) (fhir_operator_problems{kind!~"silent|missed|unhandled|bad-criteria|stalled|poison|lagging|uncovered|expiring|doubled|missing|overdue|paused"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "operator status reports a problem of the kind {{ $labels.kind }}."
          runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#start-here
