package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func brief(problems []Problem) string {
	var parts []string
	for _, p := range problems {
		parts = append(parts, fmt.Sprint(p.Kind, " ", p.Subject))
	}
	return strings.Join(parts, ", ")
}

func equal(t *testing.T, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

func TestEveryKindHasARowACommandAndARunbookEntry(t *testing.T) {
	source, errSource := os.ReadFile("kinds.go")
	runbook, errRunbook := os.ReadFile("../../docs/runbook.md")
	if err := errors.Join(errSource, errRunbook); err != nil {
		t.Fatal(err)
	}
	constants := regexp.MustCompile(`Kind = "(.+)"`).FindAllStringSubmatch(string(source), -1)
	equal(t, len(constants), len(kinds))
	equal(t, slices.Sorted(slices.Values(Kinds())), slices.Sorted(maps.Keys(kinds)))
	for _, constant := range constants {
		kind := Kind(constant[1])
		if next := kind.About(OfView("x"), "").Next; next == "" || strings.Contains(next, "SUBJECT") {
			t.Errorf("%s has the command %q", kind, next)
		}
		if !strings.Contains(string(runbook), "\n## "+string(kind)+"\n") {
			t.Errorf("the runbook has no entry for %s", kind)
		}
	}
}

func TestTextInADetailOrASubjectStaysText(t *testing.T) {
	got := Off.About(OfSubscription("a"), "%s", "100%s SUBJECT")
	equal(t, []string{got.Detail, got.Next}, []string{"100%s SUBJECT", "operator reconcile a --reactivate"})
	equal(t, []Severity{Refused.Severity(), Off.Severity()}, []Severity{FailsTheJob, NeedsAPerson})
}

func TestARecordIsReadBackWithTheClassesOfItsSubjects(t *testing.T) {
	for job, subjects := range map[string][]Subject{
		JobReconcile: {OfSubscription("a")},
		JobSweep:     {OfView("a")},
		JobVerify:    {OfView("a")},
		JobQueues:    {OfQueue("a")},
		JobRenew:     {OfArea("due events"), OfResource("CarePlan/1")},
	} {
		run := Start(job, false)
		for _, subject := range subjects {
			run.Flag(Failing.About(subject, "no"))
			run.Changes = append(run.Changes, Change{Action: Create, Subject: subject})
		}
		text, errWrite := json.Marshal(run)
		var read Run
		if err := errors.Join(errWrite, json.Unmarshal(text, &read)); err != nil {
			t.Fatal(err)
		}
		equal(t, read, run)
		if want := fmt.Sprintf(`"subject":%q`, subjects[0]); !strings.Contains(string(text), want) {
			t.Errorf("%s lacks %s", text, want)
		}
	}
}

func TestWhatADryRunKeepsOfTheLastRealOne(t *testing.T) {
	a := OfSubscription("a")
	b := OfSubscription("b")
	differs := Run{Changes: []Change{{Action: Update, Subject: a}}}
	uncovered := Run{Problems: []Problem{Uncovered.About(a, "")}}
	for name, c := range map[string]struct {
		dryRun   Run
		recorded Problem
		want     string
	}{
		"what a dry run can see for itself": {recorded: Off.About(a, "")},
		"a contest that goes on":            {dryRun: differs, recorded: Contested.About(a, ""), want: "contested a"},
		"a contest that is over":            {dryRun: differs, recorded: Contested.About(b, "")},
		"a contest over a view's namesake":  {dryRun: differs, recorded: Contested.About(OfView("a"), "")},
		"a claim says more":                 {dryRun: uncovered, recorded: Claimed.About(a, ""), want: "claimed a"},
		"a claim on what is covered":        {recorded: Claimed.About(a, "")},
		"a clamp":                           {recorded: Clamped.About(a, ""), want: "clamped a"},
		"a clamp says less":                 {dryRun: uncovered, recorded: Clamped.About(a, ""), want: "uncovered a"},
		"an obstacle to nothing":            {recorded: Untraceable.About(b, "")},
		"an obstacle": {
			dryRun: uncovered, recorded: Untraceable.About(b, ""), want: "uncovered a, untraceable b",
		},
	} {
		if got := brief(c.dryRun.WithMemory(Run{Problems: []Problem{c.recorded}}).Problems); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestARunsHealth(t *testing.T) {
	run := Run{
		Job:      JobReconcile,
		Problems: []Problem{Off.About(OfSubscription("stopped"), ""), Paused.About(OfSubscription("fine"), "")},
		Subscriptions: []Subscription{
			{Name: "fine", Status: StatusActive, Copies: 1, Delivering: true},
			{Name: "stopped", Status: "off", Copies: 1},
			{Name: "twice", Status: StatusActive, Copies: 2, Delivering: true},
			{Name: "other", Status: StatusActive, Copies: 1},
			{Name: "gone", Status: StatusMissing},
			{Name: "unwanted", Status: StatusAbsent},
		},
		Queues: []Queue{{Name: "fine", Exists: true}, {Name: "gone"}},
	}
	equal(t, brief(run.Health()), "off stopped, doubled twice, drifted other, missing gone, missing queue gone")

	ofViews := []Problem{Undeclared.About(OfView("a"), ""), MassRemovalProblem("b", 2), DamageProblem("c", "")}
	equal(t, brief(Run{Job: JobSweep, Problems: ofViews}.Health()), "undeclared a")
	equal(t, brief(Run{Job: JobVerify, Problems: ofViews}.Health()), "mass-removal b")
}

func TestAViewsHealth(t *testing.T) {
	ill := View{
		Name: "v", Resource: "Task", Live: true, Loaded: true, LagSeconds: 90, Error: "locked", Damage: "dropped",
		Failed: 1, Unreadable: 5, UnreadableIDs: []string{"1", "2", "3", "4"}, Held: 7,
	}
	problems := ill.Health(nil, time.Minute)
	equal(t, brief(problems), "lagging v, failing v, damaged v, unevaluable v, unreadable v, mass-removal v")
	equal(
		t,
		problems[4].Detail,
		"the server does not give 5 Tasks, whose rows are missing or old: Task/1, Task/2, Task/3",
	)

	equal(t, brief(ill.Health([]Problem{Undeclared.About(OfView("v"), "")}, time.Minute)), "undeclared v")
	ill.Trial = true
	equal(t, brief(ill.Health(nil, time.Minute)), "")
}

func TestAPauseIsAboutAJobOrASubscription(t *testing.T) {
	job := Pause{Name: JobRenew, Actor: "me", Reason: "why", Until: time.Unix(0, 0)}
	equal(t, job.Problem(), Problem{
		Kind: Paused, Subject: OfJob(JobRenew),
		Detail: "paused by me until 1970-01-01T00:00:00Z: why", Next: "operator resume renew",
	})
	subscription := Pause{Name: "a", Tag: "t"}
	equal(t, subscription.Problem().Subject, OfSubscription("a"))
	equal(t, []string{job.Key(), subscription.Key()}, []string{JobRenew, "a t"})
}

func TestAnAbridgedRunIsSmall(t *testing.T) {
	run := Run{Changes: make([]Change, 300), Problems: make([]Problem, 201), Others: &Others{}}.Abridged()
	equal(t, []any{len(run.Changes), len(run.Problems), run.Others == nil}, []any{200, 200, true})
	equal(t, Start(JobRenew, true).Finish(errors.New("no")).Error, "no")
}

func TestWords(t *testing.T) {
	others := &Others{OfPlans: 2, Subscriptions: []Other{
		{
			Resource:   "Subscription/1",
			Status:     "off",
			Selects:    "Task?",
			Endpoint:   "q",
			Tags:       []string{"t"},
			Mismatched: true,
		},
	}}
	equal(t, others.Lines(), []string{
		"Subscription/1 (off): Task? -> q, tagged t; HAPI matches its criteria wrongly",
		"2 Subscriptions of single CarePlans",
	})
	for got, want := range map[string]string{
		Span(-time.Hour):              "0s",
		Span(Seconds(61.9)):           "1m1s",
		Span(61 * time.Minute):        "1h1m",
		Span(49 * time.Hour):          "2d1h",
		Count(1, "plan"):              "1 plan",
		Count(0, "plan"):              "0 plans",
		Line("a\r\n\x1b[2J\u202eb\t"): "a  \ufffd[2J\ufffdb ",
	} {
		equal(t, got, want)
	}
}
