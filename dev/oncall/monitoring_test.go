package oncall

import (
	"flag"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/fhiroperator/fhir-operator/dev/expect"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/dev/stack"
)

var update = flag.Bool("update", false, "write rule.yaml from alerts.yaml")

const monitoring = "../../manifests/monitoring"

func TestTheRuleObjectHasTheAlerts(t *testing.T) {
	_, groups, _ := strings.Cut(rig.ProjectFile(t, "manifests/monitoring/alerts.yaml"), "\ngroups:\n")
	want := `# Written from alerts.yaml. Make changes there.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: fhir-operator
  labels: {app.kubernetes.io/name: fhir-operator}
spec:
  groups:
` + regexp.MustCompile(`(?m)^ `).ReplaceAllString(groups, "   ")
	if *update {
		rig.Must(t, os.WriteFile(filepath.Join(monitoring, "rule.yaml"), []byte(want), 0o644))
	}
	if rig.ProjectFile(t, "manifests/monitoring/rule.yaml") != want {
		t.Error("rule.yaml is stale: run go test ./dev/oncall -run Rule -update")
	}
}

func TestEachAlertHasATestAndARunbookEntry(t *testing.T) {
	alerts := rig.ProjectFile(t, "manifests/monitoring/alerts.yaml")
	s := scene{T: t}
	for _, name := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(alerts, -1) {
		expect.Contains(s, rig.ProjectFile(t, "manifests/monitoring/alerts_test.yaml"), "alertname: "+name[1]+"\n")
	}
	runbook := strings.ReplaceAll(strings.ToLower(rig.ProjectFile(t, "docs/runbook.md")), " ", "-")
	for _, anchor := range regexp.MustCompile(`runbook\.md#(\S+)`).FindAllStringSubmatch(alerts, -1) {
		expect.Contains(s, runbook, "##-"+anchor[1]+"\n")
	}
}

func panels(t rig.T) []gjson.Result {
	return gjson.Get(rig.ProjectFile(t, "manifests/monitoring/dashboard.json"), "panels").Array()
}

// Grafana's own default is green up to 80, and red from there.
func TestEveryPanelSetsItsColours(t *testing.T) {
	for _, panel := range panels(t) {
		defaults := panel.Get("fieldConfig.defaults")
		base := defaults.Get("thresholds.steps.0.color").Str
		if !defaults.Get("color.mode").Exists() || base == "" || base == "green" {
			t.Errorf("%s: %s", panel.Get("title"), defaults)
		}
	}
	const colours = "fieldConfig.defaults.mappings.0.options.[0.color,1.color]"
	if got := panels(t)[0].Get(colours).Raw; got != `["red","green"]` {
		t.Errorf("a Subscription is %s", got)
	}
}

const prometheusConfig = `
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [%q]
scrape_configs:
  - job_name: operator
    static_configs: [{targets: [%q], labels: {namespace: production}}]
  # Under kube-prometheus, the kubelet gives its instance two of each process_ series.
  - job_name: kubelet
    static_configs:
      - {targets: [%[2]q], labels: {instance: node, metrics_path: a}}
      - {targets: [%[2]q], labels: {instance: node, metrics_path: b}}
    metric_relabel_configs: [{source_labels: [__name__], regex: process_.*, action: keep}]
`

func (s *scene) startPrometheus() rig.FHIR {
	alerts, err := filepath.Abs(filepath.Join(monitoring, "alerts.yaml"))
	rig.Must(s, err)
	target := strings.TrimPrefix(s.daemon.Admin().URL, "http://")
	config := filepath.Join(rig.Folder(s, "p.yaml", fmt.Sprintf(prometheusConfig, alerts, target)), "p.yaml")
	prometheus, err := stack.StartProgram("prometheus", func(port int) []string {
		listen := fmt.Sprint("--web.listen-address=127.0.0.1:", port)
		return []string{"prometheus", "--config.file=" + config, "--storage.tsdb.path=data", listen}
	})
	s.Cleanup(prometheus.Close)
	rig.Must(s, err)
	return rig.FHIR{T: s, URL: prometheus.Origin() + "/api/v1"}
}

func TestPrometheusScrapesUntilAnAlertFires(t *testing.T) {
	s := newScene(t)
	s.addQueues()
	s.FHIR.Put(rig.CarePlan("c", "active"))
	s.operator.Run(0, "renew", "--subscribe")
	s.serveUntilOK()
	s.daemon.Intake().OK("POST", "events", rig.Event("Created", "a", 1))
	s.FHIR.Put(rig.Edit(rig.Subscription("", "Goal?subject.nme=x", "theirs"), "id", "theirs", "status", "active"))
	prometheus := s.startPrometheus()
	query := func(expression string) gjson.Result {
		return prometheus.Do("GET", "query?query="+url.QueryEscape(expression), "").Get("data.result")
	}
	rig.Eventually(t, "the alert fires", func() bool {
		return query(`ALERTS{alertstate="firing",alertname="FhirOperatorBadCriteria"}`).Get("#").Int() > 0
	})
	firing := query(`ALERTS{alertname="FhirOperatorBadCriteria"}`)
	expect.Equal(s, firing.Get("#.metric.namespace").Raw, `["production"]`)
	expect.Equal(s, query(`ALERTS{alertname=~"FhirOperator(Down|JobOverdue|SubscriptionDown)"}`).Raw, "[]")
	expect.Equal(s, query(`count(process_start_time_seconds{instance="node"})`).Get("0.value.1").Str, "2")
	expect.Equal(s, prometheus.OK("GET", "rules", "").Get(`data.groups.0.rules.#(health!="ok")#.lastError`).Raw, "[]")

	for _, panel := range panels(t) {
		expression := strings.ReplaceAll(panel.Get("targets.0.expr").Str, "$namespace", "production")
		if value := query(expression).Get("0.value.1"); !value.Exists() || value.Str == "NaN" {
			t.Errorf("the panel %s shows nothing", panel.Get("title"))
		}
	}
	metrics := s.daemon.Admin().OK("GET", "metrics", "").Text
	alerts := rig.ProjectFile(t, "manifests/monitoring/alerts.yaml")
	expect.Contains(s, metrics, regexp.MustCompile(`fhir_operator_\w+`).FindAllString(alerts, -1)...)
	lint := exec.Command("promtool", "check", "metrics")
	lint.Stdin = strings.NewReader(metrics)
	rules := exec.Command("promtool", "test", "rules", filepath.Join(monitoring, "alerts_test.yaml"))
	for _, cmd := range []*exec.Cmd{lint, rules} {
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%v: %s", cmd.Args, output)
		}
	}
}
