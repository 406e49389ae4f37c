package kube

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v4"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/dev/rig"
)

// repository is a user's, laid out as docs/deployment.md says, with what a live server has.
type repository struct {
	*testing.T
	root   string
	server *rig.InMemory
}

func newRepository(t *testing.T) repository {
	r := repository{T: t, root: t.TempDir(), server: rig.NewInMemory(t).Listen()}
	rig.Must(t, os.CopyFS(r.path("deploy/operator"), os.DirFS("../../manifests")))
	o := rig.Built(t).With("FHIR_URL=" + r.server.URL)
	o.Run(0, "reconcile")
	o.Run(0, "export", "--dir", r.path("deploy/declarations"))
	guide := regexp.MustCompile("(?s)```yaml\n# deploy/production/kustomization.yaml\n(.*?)```")
	kustomization := guide.FindStringSubmatch(rig.ProjectFile(t, "docs/deployment.md"))[1]
	for _, stage := range []string{"staging", "production"} {
		settings := rig.ProjectFile(t, "manifests/base/operator.yaml") + "var: {stage: " + stage + "}\n"
		r.write("deploy/"+stage+"/operator.yaml", settings)
		r.write("deploy/"+stage+"/kustomization.yaml", strings.NewReplacer(
			"production", stage, "REGISTRY", "registry.example", "TAG", "1").Replace(kustomization))
	}
	return r
}

func (r repository) path(name string) string { return filepath.Join(r.root, name) }

func (r repository) write(name, text string) {
	rig.Must(r, os.MkdirAll(filepath.Dir(r.path(name)), 0o700))
	rig.Must(r, os.WriteFile(r.path(name), []byte(text), 0o600))
}

func (r repository) add(name, text string) {
	before, err := os.ReadFile(r.path(name))
	rig.Must(r, err)
	r.write(name, string(before)+text)
}

// render returns an environment's objects, as a JSON array.
func (r repository) render(stage string) gjson.Result {
	output, err := exec.Command("kubectl", "kustomize", r.path("deploy/"+stage)).CombinedOutput()
	if err != nil {
		r.Fatalf("%v: %s", err, output)
	}
	objects := "[]"
	for document := range strings.SplitSeq(string(output), "\n---\n") {
		var object map[string]any
		rig.Must(r, yaml.Unmarshal([]byte(document), &object))
		objects = rig.Edit(objects, "-1", object)
	}
	return gjson.Parse(objects)
}

// review runs the example workflow's own commands, and returns its summary.
func (r repository) review(stage string) (summary string, passed bool) {
	var workflow struct {
		Jobs map[string]struct {
			Env   map[string]string
			Steps []struct{ Run string }
		}
	}
	rig.Must(r, yaml.Unmarshal([]byte(rig.ProjectFile(r, "docs/ci-workflow.yaml")), &workflow))
	job := workflow.Jobs["diff"]
	script := "set -eo pipefail"
	for _, step := range job.Steps {
		if strings.HasPrefix(step.Run, "operator ") {
			script += "\n" + step.Run
		}
	}
	r.write("summary", "")
	cmd := exec.Command("bash", "-c", script)
	cmd.Dir = r.root
	cmd.Env = []string{
		"PATH=" + filepath.Dir(rig.Built(r).Binary.Command) + ":" + os.Getenv("PATH"),
		"GITHUB_STEP_SUMMARY=summary", "OPERATOR_FHIR_URL=" + r.server.URL, "OPERATOR_FHIR_TOKEN=read",
	}
	for name, value := range job.Env {
		cmd.Env = append(cmd.Env, name+"="+strings.ReplaceAll(value, "${{ matrix.environment }}", stage))
	}
	output, errRun := cmd.CombinedOutput()
	text, err := os.ReadFile(r.path("summary"))
	rig.Must(r, err)
	return string(output) + string(text), errRun == nil
}

func TestOneFolderIsReviewedAndRenderedForEachEnvironment(t *testing.T) {
	needPrograms(t)
	if output, err := exec.Command("actionlint", "../../docs/ci-workflow.yaml").CombinedOutput(); err != nil {
		t.Errorf("actionlint: %v: %s", err, output)
	}
	r := newRepository(t)
	expect := func(stage string, wantPass bool, part string) {
		t.Helper()
		if summary, passed := r.review(stage); passed != wantPass || !strings.Contains(summary, part) {
			t.Errorf("%s: passed is %t, and %q should be in:\n%s", stage, passed, part, summary)
		}
	}
	expect("staging", true, "no changes")
	r.write("deploy/declarations/hook.yaml", `subscriptions:
  - name: hook
    tag: hook
    criteria: Goal?
    channel:
      type: rest-hook
      endpoint: https://${var:stage}.example/hook
      header: ["X-Key: ${file:/etc/operator/secrets/hook-key}"]
`)
	expect("staging", false, "hook.yaml is not among the files")
	r.add("deploy/declarations/kustomization.yaml", "      - hook.yaml\n")
	r.add("deploy/production/kustomization.yaml", `patches:
  - target: {kind: NetworkPolicy}
    patch: |
      - {op: add, path: /spec/ingress/-, value: {from: [{podSelector: {matchLabels: {a: b}}}]}}
`)
	for _, stage := range []string{"staging", "production"} {
		expect(stage, true, "https://"+stage+".example/hook")
		const wanted = `[#(metadata.name=="fhir-operator-declarations").[metadata.namespace,data.@keys],` +
			`#(kind=="PodMonitor").metadata.namespace,#(kind=="PrometheusRule").metadata.namespace]`
		want := strings.ReplaceAll(`[["@",["hook.yaml","subscriptions.yaml","view-bp.yaml"]],"@","@"]`, "@", stage)
		if got := r.render(stage).Get(wanted).Raw; got != want {
			t.Errorf("%s: %s", stage, got)
		}
	}
	const admitted = `#(kind=="NetworkPolicy").spec.ingress.#.from.#.podSelector|@flatten`
	const want = `[{"matchLabels":{"rsName":"ama-metrics"}},{},{"matchLabels":{"a":"b"}}]`
	if got := r.render("production").Get(admitted).Raw; got != want {
		t.Errorf("the NetworkPolicy admits %s", got)
	}

	rig.Built(t).With("FHIR_URL="+r.server.URL).Run(0, "stop", "cr-events")
	expect("production", false, "PROBLEM cr-events (off)")
	r.server.StandIn.Inject(firearrow.Fault{Kind: firearrow.Status, Status: 403})
	expect("production", false, "403")
}
