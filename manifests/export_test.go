package manifests

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

func TestExport(t *testing.T) {
	set, err := load(
		rig.Folder(t, "s.yaml", "subscriptions: [{name: known, owner: o, tag: t, criteria: 'Task?', queue: old}]"),
	)
	rig.Must(t, err)
	hook := []any{
		"channel.type",
		"rest-hook",
		"channel.endpoint",
		"https://h/T0K3N",
		"channel.header",
		[]string{"K: v"},
	}
	var lives []subscriptions.Live
	for i, resource := range []string{
		rig.Subscription("urn:s|t", "Task?status=ready", "tasks"),
		rig.Subscription("t", "Task?", "twice"),
		rig.Edit(rig.Subscription("a b", "Goal?start-date=2026", ""), hook...),
		rig.Subscription("", "Goal?subject=Patient/1", "goals"),
		rig.Subscription("topic", "https://h/topic", "topics"),
		rig.Subscription("", "Task?based-on=CarePlan/1", "fhir-events"),
		rig.Subscription("operator-hints-task", "Task?", "hints"),
	} {
		live, err := subscriptions.ParseLive(rig.Edit(resource, "id", string(rune('1'+i)), "meta.versionId", "1"))
		rig.Must(t, err)
		lives = append(lives, live)
	}
	manifest, notes := set.Export(lives, "")
	text, err := manifest.YAML()
	rig.Must(t, err)
	const want = `subscriptions:
  - name: ab
    tag: a b
    criteria: Goal?start-date=2026
    channel:
      type: rest-hook
      endpoint: https://h/${keep}
      payload: application/fhir+json
      header:
        - 'K: ${keep}'
  - name: known
    owner: o
    tag: urn:s|t
    criteria: Task?status=ready
    queue: tasks
`
	if diff := cmp.Diff(want, string(text)); diff != "" {
		t.Error(diff)
	}
	for i, start := range []string{
		"Subscription/2 is left out: it also carries the tag t",
		"Not declared until now, and exported as ab: Subscription/3 (requested): Goal?start-date -> https://h/***",
		"ab should be corrected: start-date=2026",
		"Not declared, and left out since it has no tag: Subscription/4 (requested): Goal?subject -> goals",
		"Left out, since its criteria are a topic URL",
		"Left out: 1 Subscription of single CarePlans",
	} {
		if len(notes) != 6 || !strings.HasPrefix(notes[i], start) {
			t.Fatalf("note %d is not %q: %q", i, start, notes)
		}
	}
	if owned, _ := set.Export(lives, "o"); len(owned.Subscriptions) != 1 {
		t.Errorf("for one owner: %+v", owned)
	}
}
