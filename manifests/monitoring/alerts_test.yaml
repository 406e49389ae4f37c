rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'fhir_operator_healthy', values: 1x10 stale}
    alert_rule_test:
      - {eval_time: 10m, alertname: FhirOperatorDown, exp_alerts: []}
      - eval_time: 20m
        alertname: FhirOperatorDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No operator is being scraped."
              runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#overdue
  - interval: 1m
    input_series:
      - {series: 'fhir_operator_job_without_success_seconds{name="reconcile",instance="a"}', values: 0+60x30}
      - {series: 'fhir_operator_job_without_success_seconds{name="sweep",instance="a"}', values: 0+60x30}
      # Another owner's replica hides nothing.
      - {series: 'fhir_operator_job_without_success_seconds{name="reconcile",instance="b"}', values: 10x30}
      - {series: 'fhir_operator_job_overdue_after_seconds{name="reconcile",instance="b"}', values: 900x30}
      - {series: 'fhir_operator_job_without_success_seconds{name="queues",instance="a"}', values: 30x30}
      - {series: 'fhir_operator_job_overdue_after_seconds{name="reconcile",instance="a"}', values: 900x30}
      - {series: 'fhir_operator_job_overdue_after_seconds{name="sweep",instance="a"}', values: 900x30}
      - {series: 'fhir_operator_job_overdue_after_seconds{name="queues",instance="a"}', values: 900x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: FhirOperatorJobOverdue, exp_alerts: []}
      - eval_time: 25m
        alertname: FhirOperatorJobOverdue
        exp_alerts:
          - exp_labels: {severity: critical, name: reconcile}
            exp_annotations:
              summary: "The job reconcile has gone too long without a success."
              runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#overdue
          - exp_labels: {severity: critical, name: sweep}
            exp_annotations:
              summary: "The job sweep has gone too long without a success."
              runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#overdue
  - interval: 1m
    input_series:
      - {series: 'fhir_operator_subscription_delivering{subscription="cr-events"}', values: 1x10 0x10}
    alert_rule_test:
      - {eval_time: 10m, alertname: FhirOperatorSubscriptionDown, exp_alerts: []}
      - eval_time: 15m
        alertname: FhirOperatorSubscriptionDown
        exp_alerts:
          - exp_labels: {severity: critical, subscription: cr-events}
            exp_annotations:
              summary: "cr-events is not active as declared, so patients may get no messages."
              runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#missing
  - interval: 1m
    input_series:
      - {series: 'fhir_operator_subscription_copies{subscription="cr-events"}', values: 1x10 2x10}
    alert_rule_test:
      - {eval_time: 10m, alertname: FhirOperatorSubscriptionDoubled, exp_alerts: []}
      - eval_time: 15m
        alertname: FhirOperatorSubscriptionDoubled
        exp_alerts:
          - exp_labels: {severity: critical, subscription: cr-events}
            exp_annotations:
              summary: "cr-events has several copies, so patients get each message more than once."
              runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#doubled
  - interval: 1m
    input_series:
      - {series: 'fhir_operator_problems{kind="bad-criteria"}', values: _x10 1x10}
    alert_rule_test:
      - {eval_time: 10m, alertname: FhirOperatorBadCriteria, exp_alerts: []}
      - eval_time: 15m
        alertname: FhirOperatorBadCriteria
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "A live Subscription has criteria that break the deliveries of all."
              runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#bad-criteria
  - interval: 1m
    input_series:
      - {series: 'fhir_operator_plans{state="uncovered"}', values: 0x10 3x100}
    alert_rule_test:
      - {eval_time: 10m, alertname: FhirOperatorPlansUncovered, exp_alerts: []}
      - eval_time: 90m
        alertname: FhirOperatorPlansUncovered
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Some active CarePlans get no reminders."
              runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#uncovered
  - interval: 1m
    input_series:
      - {series: 'fhir_operator_plans{state="doubled"}', values: 0x10 1x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: FhirOperatorPlansDoubled, exp_alerts: []}
      - eval_time: 20m
        alertname: FhirOperatorPlansDoubled
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Some active CarePlans get each reminder twice."
              runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#doubled
  - interval: 1m
    input_series:
      - {series: 'fhir_operator_plans{state="expiring"}', values: 0x10 3x100}
    alert_rule_test:
      - {eval_time: 10m, alertname: FhirOperatorPlansExpiring, exp_alerts: []}
      - eval_time: 90m
        alertname: FhirOperatorPlansExpiring
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "The due events of some CarePlans end within three days."
              runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#expiring
  - interval: 1m
    input_series:
      - {series: 'fhir_operator_problems{kind="stalled"}', values: _x10 1x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: FhirOperatorQueueStalled, exp_alerts: []}
      - eval_time: 20m
        alertname: FhirOperatorQueueStalled
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "A main queue is not being read."
              runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#stalled
  - interval: 1m
    input_series:
      - {series: 'fhir_operator_queue_messages{queue="cr-events-poison"}', values: 0x10 1x20}
      - {series: 'fhir_operator_queue_messages{queue="cr-events"}', values: 5x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: FhirOperatorPoison, exp_alerts: []}
      - eval_time: 20m
        alertname: FhirOperatorPoison
        exp_alerts:
          - exp_labels: {severity: warning, queue: cr-events-poison}
            exp_annotations:
              summary: "cr-events-poison holds messages, which may expire in seven days."
              runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#poison
  - interval: 1m
    input_series:
      - {series: 'fhir_operator_view_lag_seconds{view="bp"}', values: 0+60x30}
      - {series: 'fhir_operator_job_overdue_after_seconds{name="sweep"}', values: 900x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: FhirOperatorViewLagging, exp_alerts: []}
      - eval_time: 25m
        alertname: FhirOperatorViewLagging
        exp_alerts:
          - exp_labels: {severity: warning, view: bp}
            exp_annotations:
              summary: "The view bp is behind the server."
              runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#lagging
  - interval: 1m
    input_series:
      - {series: 'fhir_operator_problems{kind="contested"}', values: _x10 1x50}
      - {series: 'fhir_operator_problems{kind="paused"}', values: 1x60}
    alert_rule_test:
      - {eval_time: 10m, alertname: FhirOperatorNeedsAPerson, exp_alerts: []}
      - eval_time: 45m
        alertname: FhirOperatorNeedsAPerson
        exp_alerts:
          - exp_labels: {severity: warning, kind: contested}
            exp_annotations:
              summary: "operator status reports a problem of the kind contested."
              runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#start-here
  - interval: 1m
    input_series:
      - {series: 'fhir_operator_problems{kind="silent"}', values: _x10 1x50}
    alert_rule_test:
      - {eval_time: 9m, alertname: FhirOperatorSilent, exp_alerts: []}
      - {eval_time: 50m, alertname: FhirOperatorNeedsAPerson, exp_alerts: []}
      - eval_time: 13m
        alertname: FhirOperatorSilent
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "The server's messages do not reach the queues."
              runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#silent
  - interval: 1m
    input_series:
      - {series: 'fhir_operator_problems{kind="missed"}', values: _x10 1x50}
    alert_rule_test:
      - {eval_time: 9m, alertname: FhirOperatorMissed, exp_alerts: []}
      - {eval_time: 50m, alertname: FhirOperatorNeedsAPerson, exp_alerts: []}
      - eval_time: 13m
        alertname: FhirOperatorMissed
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Some patients have missed a message, or may have."
              runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#missed
  - interval: 1m
    input_series:
      - {series: 'fhir_operator_problems{kind="unhandled"}', values: _x10 1x50}
    alert_rule_test:
      - {eval_time: 9m, alertname: FhirOperatorUnhandled, exp_alerts: []}
      - {eval_time: 50m, alertname: FhirOperatorNeedsAPerson, exp_alerts: []}
      - eval_time: 13m
        alertname: FhirOperatorUnhandled
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Some messages have not been handled in time."
              runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#unhandled
  - interval: 1m
    input_series:
      - {series: 'fhir_operator_problems{kind="failing"}', values: _x10 1x20}
    alert_rule_test:
      - {eval_time: 15m, alertname: FhirOperatorFailing, exp_alerts: []}
      - eval_time: 25m
        alertname: FhirOperatorFailing
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "A job, or the database, keeps failing."
              runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#failing
  - interval: 1m
    input_series:
      - {series: 'fhir_operator_lacking_evidence', values: 0x10 1x40}
    alert_rule_test:
      - {eval_time: 30m, alertname: FhirOperatorNotChecked, exp_alerts: []}
      - eval_time: 45m
        alertname: FhirOperatorNotChecked
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Something has gone unchecked, so a problem there would not be seen."
              runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#not-checked
  # One installation that works hides nothing of another.
  - interval: 1m
    input_series:
      - {series: 'fhir_operator_healthy{namespace="staging"}', values: 1x30}
      - {series: 'fhir_operator_healthy{namespace="production"}', values: 1x10 stale}
    alert_rule_test:
      - {eval_time: 10m, alertname: FhirOperatorDown, exp_alerts: []}
      - eval_time: 20m
        alertname: FhirOperatorDown
        exp_alerts:
          - exp_labels: {severity: critical, namespace: production}
            exp_annotations:
              summary: "No operator is being scraped."
              runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#overdue
  - interval: 1m
    input_series:
      - {series: 'fhir_operator_subscription_delivering{namespace="staging",subscription="cr-events"}', values: 1x20}
      - {series: 'fhir_operator_subscription_delivering{namespace="production",subscription="cr-events"}', values: 1x10 0x10}
    alert_rule_test:
      - {eval_time: 10m, alertname: FhirOperatorSubscriptionDown, exp_alerts: []}
      - eval_time: 15m
        alertname: FhirOperatorSubscriptionDown
        exp_alerts:
          - exp_labels: {severity: critical, namespace: production, subscription: cr-events}
            exp_annotations:
              summary: "cr-events is not active as declared, so patients may get no messages."
              runbook_url: https://github.com/fhiroperator/fhir-operator/blob/main/docs/runbook.md#missing
