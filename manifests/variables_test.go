package manifests

import (
	"strings"
	"testing"

	"github.com/fhiroperator/fhir-operator/dev/rig"
)

const withVariables = `subscriptions:
  - name: a
    tag: a
    owner: ${var:owner}
    criteria: Task?
    queue: ${var:queue}
  - {name: b, tag: b, criteria: 'Goal?', queue: bbb}
`

func TestAVariableCannotChangeADocumentsShape(t *testing.T) {
	for _, owner := range []string{"x\n    absent: true", "null", "010", "'\"#", "$1"} {
		set, err := Folder{{"s.yaml", withVariables}}.Parse(NoSecrets, Variables{"OWNER": owner, "QUEUE": "aaa"})
		if err != nil || set.Subscriptions[0].Owner != owner || set.Subscriptions[0].Absent {
			t.Errorf("%q: %+v, %v", owner, set.Subscriptions, err)
		}
	}
}

func TestWhatLacksAVariableIsNotSoundInAnEmergency(t *testing.T) {
	set, err := Folder{{"s.yaml", withVariables}}.Parse(NoSecrets, Variables{"QUEUE": "aaa"})
	if err == nil || len(set.Subscriptions) != 1 || set.Subscriptions[0].Name != "b" {
		t.Errorf("%+v, %v", set.Subscriptions, err)
	}
}

func TestTheRecordNeedsNoVariables(t *testing.T) {
	const view = "name: v\nresource: Task\nwhere:\n  - path: status = '${var:status}'\n" +
		"select: [{column: [{name: s, path: status}]}]"
	variables := Variables{"OWNER": "me", "QUEUE": "aaa", "STATUS": "ready"}
	set, err := Folder{{"s.yaml", withVariables}, {"v.yaml", view}}.Parse(NoSecrets, variables)
	rig.Must(t, err)
	deployment, err := set.Deployment("")
	rig.Must(t, err)
	deployed, err := merge([]Deployment{deployment})
	rig.Must(t, err)
	if !set.declaresSame(deployed, "") || !strings.Contains(string(deployed.Views[0].Definition), "'ready'") {
		t.Errorf("%+v", deployment.Files)
	}
}

func TestTheShippedKustomizationIsWhatExportWrites(t *testing.T) {
	folder, err := Read("")
	rig.Must(t, err)
	if got := rig.ProjectFile(t, "manifests/base/declarations/kustomization.yaml"); got != folder.Kustomization().Text {
		t.Error(got)
	}
}

func TestAVariableWithinBracketsIsToldThatItNeedsQuotes(t *testing.T) {
	for _, line := range []string{"queues: [${var:a}]", "subscriptions:\n- {name: a, tag: ${var:a}}"} {
		_, err := Folder{{"s.yaml", line}}.Parse(NoSecrets, nil)
		if err == nil || !strings.Contains(err.Error(), "needs quotes") {
			t.Errorf("%s: %v", line, err)
		}
	}
}
