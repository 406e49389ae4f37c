package manifests

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/fhiroperator/fhir-operator/dev/rig"
)

type store struct {
	deployments []Deployment
	err         error
}

func (s *store) Deployments(context.Context) ([]Deployment, error) { return s.deployments, s.err }

func allSecrets(string) Sources { return ReadSources }

// deploy records a folder, or the defaults, as the newest Deployment of an owner.
func (s *store) deploy(t *testing.T, owner, dir string) {
	set, err := Source{Dir: dir, Owner: owner, Secrets: allSecrets}.Load(t.Context())
	rig.Must(t, err)
	deployment, err := set.Deployment(owner)
	rig.Must(t, err)
	deployment.Since = time.Unix(int64(len(s.deployments)), 0)
	s.deployments = append(s.deployments, deployment)
}

// owned is a folder with one Subscription for each owner=queue.
func owned(t *testing.T, pairs ...string) string {
	text := "subscriptions:\n"
	for _, pair := range pairs {
		owner, queue, _ := strings.Cut(pair, "=")
		text += fmt.Sprintf("  - {name: %s, owner: %[1]s, tag: %[1]s, criteria: 'Task?', queue: %s}\n", owner, queue)
	}
	return rig.Folder(t, "s.yaml", text)
}

func routes(set Set) string {
	var pairs []string
	for _, d := range set.Subscriptions {
		if d.Default {
			d.Owner += "?"
		}
		pairs = append(pairs, d.Owner+"="+d.Channel.Queue())
	}
	return strings.Join(pairs, " ")
}

func TestEachOwnersNewestChosenManifestsAreUsed(t *testing.T) {
	s := new(store)
	expect := func(owner, want string) {
		t.Helper()
		set, err := Source{Owner: owner, Store: s, Secrets: NoSecrets}.Load(t.Context())
		rig.Must(t, err)
		set.Subscriptions, _ = set.Select(owner)
		if routes(set) != want {
			t.Errorf("got %s, want %s", routes(set), want)
		}
	}
	s.deploy(t, "sidecar", "")
	expect("sidecar", "sidecar?=cr-events")
	s.deploy(t, "a", owned(t, "a=one", "b=not-deployed"))
	expect("", "a=one sidecar?=cr-events")
	expect("sidecar", "sidecar?=cr-events")
	s.deploy(t, "", owned(t, "a=two", "b=two"))
	expect("", "a=two b=two")
	s.deploy(t, "b", owned(t, "a=not-deployed", "b=three"))
	s.deploy(t, "projo", "")
	expect("", "b=three a=two")
}

func TestOnlyAFolderThatDeclaresSomethingElseIsATrial(t *testing.T) {
	s := new(store)
	s.deploy(t, "", owned(t, "a=one", "b=one"))
	for want, source := range map[string]Source{
		"false ":      {Dir: owned(t, "b=one", "a=one")},
		"false b=one": {Dir: owned(t, "a=one"), Owner: "a"},
		"true ":       {Dir: owned(t, "a=one", "b=two")},
		"true b=one":  {Dir: owned(t, "a=one")},
	} {
		source.Store, source.Secrets = s, NoSecrets
		set, err := source.Load(t.Context())
		rig.Must(t, err)
		set = source.Compare(t.Context(), set)
		if got := fmt.Sprint(set.Trial, " ", routes(Set{Subscriptions: set.Elsewhere})); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTheRecordHasAllButTheSecrets(t *testing.T) {
	t.Setenv("SOURCE", "https://s3cret.example/s3cret")
	const manifest = `subscriptions:
  - {name: a, tag: s|a, criteria: [Task, Goal], lifetime: 10d, trust_criteria: true,
     channel: {type: rest-hook, endpoint: '%s', header: [], deletes: true}}
  - name: b
    tag: b
    criteria: Task?
    extension: [{url: urn:x, valueString: '%s'}, {url: urn:api-key, valueString: '%s'},
      {url: urn:y, valueDate: 2026-01-02}]
    channel: {type: rest-hook, endpoint: 'https://h/in?%s', header: ['A: %s', '%s'],
      extension: [{url: urn:z, valueInteger: 3000000}]}
  - {name: c, tag: c, absent: true}
queues: [extra]`
	s := new(store)
	s.deploy(
		t,
		"",
		rig.Folder(
			t,
			"s.yaml",
			fmt.Sprintf(manifest, "${SOURCE}", "${SOURCE}", "s3cret", "k=s3cret", "s3cret", "${SOURCE}"),
		),
	)
	if record := fmt.Sprint(s.deployments); strings.Contains(record, "s3cret") || strings.Contains(record, "SOURCE") {
		t.Errorf("the record is %s", record)
	}
	got, err := Source{Store: s, Secrets: allSecrets}.Load(t.Context())
	rig.Must(t, err)
	want, err := load(rig.Folder(t, "s.yaml", strings.ReplaceAll(manifest, "%s", "${keep}")))
	rig.Must(t, err)
	if diff := cmp.Diff([]any{want.Subscriptions, want.Queues}, []any{got.Subscriptions, got.Queues}); diff != "" {
		t.Error(diff)
	}
}

func TestAWatcherWithoutAFolderFollowsWhatIsDeployed(t *testing.T) {
	s := &store{err: errors.New("down")}
	w, err := Watch(t.Context(), Source{Store: s, Secrets: NoSecrets})
	rig.Must(t, err)
	poll := func(times int, want Origin) {
		t.Helper()
		for range times {
			_, err := w.Poll(t.Context())
			rig.Must(t, err)
		}
		if got := w.Current().Origin; got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	poll(2, FromDefaults)
	s.err = nil
	s.deploy(t, "", owned(t, "a=one"))
	poll(1, FromDeployment)
	*s = store{err: errors.New("down")}
	poll(3, FromDeployment)
}
