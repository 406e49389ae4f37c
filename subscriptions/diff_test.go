package subscriptions

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
	"pgregory.net/rapid"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

var (
	now      = time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)
	declared = Declared{
		Name:     "n",
		Tag:      Tag{Code: "t"},
		Criteria: "Task?status=ready,draft&code=a|b",
		Channel:  QueueChannel("q"),
	}
)

// live is a copy as declared, an hour old, with the given paths and values set.
func live(id, status string, edits ...any) Live {
	text := fmt.Sprintf(
		`{"resourceType":"Subscription","id":%q,"status":%q,`+
			`"meta":{"versionId":"2","lastUpdated":"2027-01-02T11:00:00Z","tag":[{"code":"t"}]},`+
			`"criteria":"Task?status=ready,draft&code=a|b","channel":{"type":"message",`+
			`"endpoint":"channel:fire-arrow-azure-queue:q","payload":"application/fhir+json"}}`,
		id,
		status,
	)
	for pair := range slices.Chunk(edits, 2) {
		text, _ = sjson.Set(text, pair[0].(string), pair[1])
	}
	l, err := ParseLive(text)
	if err != nil {
		panic(err)
	}
	return l
}

func summary(p Diff) string {
	var parts []string
	if p.Waiting {
		parts = append(parts, "wait")
	}
	for _, step := range p.Steps {
		words := []string{string(step.Change.Action), step.Target.ID}
		for _, f := range step.Change.Fields {
			if step.Target.ID != "" && step.Body != "" {
				words = append(words, f.Name)
			}
		}
		parts = append(parts, strings.TrimSpace(strings.Join(words, " ")))
	}
	for _, step := range p.Afterwards {
		parts = append(parts, "then "+string(step.Change.Action)+" "+step.Target.ID)
	}
	for _, problem := range p.Problems {
		parts = append(parts, "!"+string(problem.Kind))
	}
	return strings.Join(parts, "; ")
}

func TestDiff(t *testing.T) {
	fresh, drifted := []any{"meta.lastUpdated", now.Add(-time.Second)}, []any{"criteria", "Task?status=ready"}
	system := func(s string) []any { return []any{"meta.tag.0.system", s} }
	absent, lasting := declared, declared
	absent.Absent, lasting.Lifetime = true, 10*24*time.Hour
	byDefault := declared
	throwing := declared
	coarse := declared
	trusted := declared
	extended := declared
	withHeader, withKept := declared, declared
	withHeader.Channel.Headers, withKept.Channel.Headers = []string{"K: v"}, []string{"K: " + Keep}
	byDefault.Default = true
	throwing.Criteria, coarse.Criteria = "Task?owner:missing=true", "Task?status=ready&modified=2026"
	trusted.Criteria, trusted.TrustCriteria = throwing.Criteria, true
	extended.Extensions = Extensions{NewExtension(`{"url":"urn:a","valueInteger":3}`)}
	marked := func(m Mark, edits ...any) []any {
		return append(edits, "extension", []map[string]any{{"url": markExtension, "valueCode": m}})
	}
	contested := Options{Contested: []string{FieldCriteria}}
	for name, c := range map[string]struct {
		observed      Observed
		declared      *Declared
		copies, twins []Live
		options       Options
		want          string
	}{
		"no hit":      {want: "create"},
		"as declared": {copies: []Live{live("1", Active)}},
		"order and encoding": {
			copies: []Live{live("1", Active, "criteria", "Task?code=a%7Cb&status=draft%2Cready")},
		},
		"unowned fields": {
			copies: []Live{live("1", Active, "reason", "x", "channel.header", []string{"A: b"})},
		},
		"criteria and endpoint": {
			copies: []Live{live("1", Active, append(drifted, "channel.endpoint", "x")...)},
			want:   "update 1 criteria channel.endpoint",
		},
		"the lowest id, as a number": {copies: []Live{live("10", Active), live("9", Active)}, want: "delete 10"},
		"active before a lower id":   {copies: []Live{live("1", Errored), live("2", Active)}, want: "delete 1"},
		"a duplicate being activated": {
			copies: []Live{live("1", Active), live("2", Requested, fresh...)}, want: "wait; delete 2",
		},
		"requested past the deadline": {
			copies: []Live{live("1", Requested, drifted...)}, want: "update 1 criteria; !stuck",
		},
		"any copy off": {copies: []Live{live("1", Active, drifted...), live("2", Off)}, want: "!off"},
		"error":        {copies: []Live{live("1", Errored)}, want: "!error"},
		"reactivate": {
			copies: []Live{live("1", Off), live("2", Off)}, options: Options{Reactivate: true},
			want: "reactivate 1 status; delete 2",
		},
		"reactivate leaves active alone": {
			copies: []Live{live("1", Off), live("2", Active)}, options: Options{Reactivate: true},
			want: "delete 1",
		},
		"two systems": {
			copies: []Live{live("1", Active, system("a")...), live("2", Active, system("b")...)},
			want:   "!conflict",
		},
		"a rival's system is taken over": {
			copies: []Live{live("1", Active), live("2", Active, system("a")...)},
			want:   "update 1 tag; delete 2",
		},
		"a twin, even off": {twins: []Live{live("7", Off)}, want: "!conflict"},
		"adopt": {
			twins: []Live{live("7", Active)}, options: Options{Adopt: true}, want: "adopt 7 tag",
		},
		"adopt one of two": {
			twins: []Live{live("7", Active), live("8", Active)}, options: Options{Adopt: true},
			want: "!conflict",
		},
		"adopt a CarePlan's own": {
			twins:   []Live{live("7", Active, "criteria", "Task?based-on=CarePlan/1")},
			options: Options{Adopt: true}, want: "!conflict",
		},
		"force": {
			twins: []Live{live("7", Active)}, options: Options{Force: true}, want: "create",
		},
		"absent":          {declared: &absent, copies: []Live{live("1", Active)}, want: "delete 1"},
		"absent and gone": {declared: &absent},
		"absent and off":  {declared: &absent, copies: []Live{live("1", Off)}, want: "!off"},
		"an end that is near": {
			copies: []Live{live("1", Active, "end", now.AddDate(0, 0, 14))}, want: "update 1 end",
		},
		"an end that is far":    {copies: []Live{live("1", Active, "end", now.AddDate(0, 0, 16))}},
		"a lifetime and no end": {declared: &lasting, copies: []Live{live("1", Active)}, want: "update 1 end"},
		"a duplicate that is right waits for the first": {
			copies: []Live{live("1", Active, drifted...), live("2", Active), live("3", Active, drifted...)},
			want:   "update 1 criteria; delete 3; then delete 2",
		},
		"and stays while the first is contested": {
			copies: []Live{live("1", Active, drifted...), live("2", Active)}, options: contested, want: "!contested",
		},
		"or while its header is": {
			declared: &withHeader,
			copies:   []Live{live("1", Active), live("2", Active, "channel.header", []string{"K: v"})},
			options:  Options{Contested: []string{"channel.header"}}, want: "!contested",
		},
		"or if only a kept secret could tell them apart": {
			declared: &withKept, want: "delete 3; !conflict",
			copies: []Live{
				live("1", Active, "channel.header", []string{"K: old"}),
				live("2", Active, "channel.header", []string{"K: v"}),
				live("3", Active, "channel.header", []string{"K: old"}),
			},
		},
		"a command's edit is no contest": {
			copies: []Live{live("1", Active, marked(EditedByCommand, drifted...)...)}, options: contested,
			want: "update 1 criteria",
		},
		"a listing in doubt": {
			observed: Observed{Doubt: errors.New("short")},
			copies:   []Live{live("1", Active), live("2", Active)}, want: "!incomplete",
		},
		"a refusal still extends the end": {
			copies:  []Live{live("1", Active, append(drifted, "channel.payload", "x", "end", now)...)},
			options: Options{Refusal: errors.New("400")}, want: "update 1 end; !refused",
		},

		"defaults create": {declared: &byDefault, want: "create"},
		"defaults repair their own": {
			declared: &byDefault, copies: []Live{live("1", Active, marked(MadeByDefaults, drifted...)...)},
			want: "update 1 criteria",
		},
		"defaults leave another's": {
			declared: &byDefault,
			copies:   []Live{live("1", Active, append(drifted, "end", now)...), live("2", Active, drifted...)},
			want:     "!unadopted",
		},
		"defaults do not revive another's": {
			declared: &byDefault, copies: []Live{live("1", Off, drifted...)},
			options: Options{Reactivate: true}, want: "!unadopted",
		},
		"defaults keep an equal one": {
			declared: &byDefault, copies: []Live{live("1", Active), live("2", Active)}, want: "delete 2",
		},
		"defaults adopt an equal one": {
			declared: &byDefault, copies: []Live{live("1", Active)}, options: Options{Adopt: true},
			want: "adopt 1 kept by",
		},

		"a chosen hand edit is taken from the defaults": {
			copies:  []Live{live("1", Active, marked(MadeByDefaults)...)},
			options: Options{Defaults: []Declared{coarse}}, want: "update 1 kept by",
		},
		"and what they agree on is not": {
			copies:  []Live{live("1", Active, marked(MadeByDefaults)...)},
			options: Options{Defaults: []Declared{byDefault}},
		},

		"a flaw is not created":    {declared: &coarse, want: "!refused"},
		"a flaw is not brought in": {declared: &coarse, copies: []Live{live("1", Active)}, want: "!refused"},
		"a mismatch is re-created": {declared: &coarse, observed: Observed{HadFlaws: true}, want: "create"},
		"a mismatch in force holds nothing": {
			declared: &coarse, copies: []Live{live("1", Active, "criteria", "Task?modified=2026")},
			want: "update 1 criteria; !mismatched",
		},
		"what throws is not re-created": {
			declared: &throwing, observed: Observed{HadFlaws: true}, want: "!refused",
		},
		"what throws is not revived": {
			declared: &throwing, copies: []Live{live("1", Off, "criteria", throwing.Criteria)},
			options: Options{Reactivate: true}, want: "!refused",
		},
		"unless it is trusted": {declared: &trusted, want: "create"},

		"an extension is added": {
			declared: &extended, copies: []Live{live("1", Active)}, want: "update 1 extension urn:a",
		},
		"an extension in another order, beside others": {
			declared: &extended,
			copies: []Live{
				live("1", Active, "extension.0.url", "urn:b",
					"extension.1.valueInteger", 3, "extension.1.url", "urn:a"),
			},
		},
		"contested": {
			copies:  []Live{live("1", Active, append(drifted, "channel.payload", "x")...)},
			options: Options{Contested: []string{FieldCriteria}},
			want:    "update 1 channel.payload; !contested",
		},
	} {
		d := declared
		if c.declared != nil {
			d = *c.declared
		}
		c.options.Deadline = time.Minute
		c.observed.Copies, c.observed.Twins = c.copies, c.twins
		c.observed.Now = now
		if got := summary(Repair(d, c.observed, c.options)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAnUpdateKeepsWhatItDoesNotOwn(t *testing.T) {
	before := live(
		"1",
		Active,
		"criteria",
		"Task?",
		"_criteria.id",
		"x",
		"contained.0.id",
		"c",
		"channel.extension.0.url",
		"other",
	)
	d := declared
	d.Channel.Deletes = true
	want, _ := sjson.Set(before.JSON, "criteria", declared.Criteria)
	want, _ = sjson.SetRaw(want, "channel.extension.-1", `{"url":"`+deletesExtension+`","valueBoolean":true}`)
	if got := Repair(d, Observed{Copies: []Live{before}, Now: now}, Options{}).Steps[0].Body; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestSecretsAreMaskedAndKept(t *testing.T) {
	d := declared
	d.Channel = Channel{
		Type:     "rest-hook",
		Endpoint: "https://new/hook?code=SECRET",
		Headers:  []string{"Authorization: " + Keep, "X-Key: SECRET"},
	}
	before := live(
		"1",
		Active,
		"channel.endpoint",
		"https://user:SECRET@old/hook",
		"channel.header",
		[]string{"Authorization: Bearer SECRET", "SECRET"},
	)
	diff := Repair(
		d,
		Observed{Copies: []Live{before, live("2", Errored, "channel.endpoint", "https://x/SECRET?k=SECRET")}, Now: now},
		Options{},
	)
	shown := fmt.Sprint(diff.Steps[0].Change, diff.Afterwards[0].Change, diff.State)
	if strings.Contains(shown, "SECRET") {
		t.Errorf("a secret is shown: %s", shown)
	}
	headers := gjson.Get(diff.Steps[0].Body, "channel.header").Raw
	if headers != `["Authorization: Bearer SECRET","X-Key: SECRET"]` {
		t.Errorf("headers: %s", headers)
	}
	if got := summary(Repair(d, Observed{Now: now}, Options{})); got != "!bad-manifest" {
		t.Errorf("a Subscription must not be created without its kept secret: %s", got)
	}
}

func TestEveryReplicaKeepsTheSameCopy(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var copies []Live
		for _, id := range rapid.SliceOfNDistinct(rapid.StringMatching(`[0-9a]{1,3}`), 1, 6, rapid.ID).Draw(t, "ids") {
			copies = append(copies, live(id, rapid.SampledFrom([]string{Active, Errored, Requested}).Draw(t, "status")))
		}
		one := Repair(declared, Observed{Copies: copies, Now: now}, Options{})
		other := Repair(declared, Observed{Copies: rapid.Permutation(copies).Draw(t, "order"), Now: now}, Options{})
		if summary(one) != summary(other) || len(one.Steps) != len(copies)-1 {
			t.Fatalf("%s against %s", summary(one), summary(other))
		}
	})
}

func TestAPathIsShownOnlyAsFarAsAManifestSpellsItOut(t *testing.T) {
	for _, c := range [][3]string{
		{"", "https://h/hooks/T0K3N", "https://h/***"},
		{"", "wss://h/T0K3N", "wss://h/***"},
		{"", "https://u:T0K3N@h/a", "https:***"},
		{"", "https://h?code=T0K3N", "https://h?***"},
		{"", "channel:fire-arrow-azure-queue:q", "channel:fire-arrow-azure-queue:q"},
		{"https://h/hooks/a", "https://h/hooks/a", "https://h/hooks/a"},
		{"https://h/hooks/a", "https://h/hooks/T0K3N", "https://h/***"},
		{"https://h/hooks/a?code=T0K3N", "https://h/hooks/a?code=T0K3N", "https://h/hooks/a?***"},
		{"https://h/hooks/" + Keep, "https://h/hooks/T0K3N", "https://h/hooks/***"},
		{Keep, "https://h/hooks/T0K3N", "https://h/***"},
	} {
		if got := (Channel{Endpoint: c[0]}).Mask(c[1]); got != c[2] {
			t.Errorf("%s, declared as %q: got %s, want %s", c[1], c[0], got, c[2])
		}
	}
}

func TestWhichExtensionsHoldASecret(t *testing.T) {
	for text, secret := range map[string]bool{
		`{"url":"urn:a/signing-key","valueBase64Binary":"T0K3N"}`:                     true,
		`{"url":"urn:a","extension":[{"url":"client-secret","valueString":"T0K3N"}]}`: true,
		`{"url":"urn:a/credentials","extension":[{"url":"b","valueCode":"T0K3N"}]}`:   true,
		`{"url":"urn:a","valueUrl":"https://h/hooks/T0K3N"}`:                          true,
		`{"url":"urn:a","valueUri":"https://h/a?sig=T0K3N"}`:                          true,
		`{"url":"urn:a","valueUri":"https://h/a"}`:                                    false,
		`{"url":"urn:a/needs-token","valueBoolean":true}`:                             false,
		`{"url":"https://keys.example/retry","valueString":"a"}`:                      false,
	} {
		e := NewExtension(text)
		back, _ := Extensions{e.Kept()}.resolve(Extensions{e})
		if e.Secret != secret || strings.Contains(e.Kept().JSON, "T0K3N") || back[0].JSON != e.JSON {
			t.Errorf("%s: %+v", text, e.Kept())
		}
	}
}

func TestStopAndRelease(t *testing.T) {
	activating := live("2", Requested, "meta.lastUpdated", now)
	labelled := live("1", Active, "reason", "Declared as n"+label)
	for name, c := range map[string]struct {
		work     func(Declared, Observed, Options) Diff
		observed Observed
		want     string
	}{
		"every copy that is on":  {Stop, Observed{Copies: []Live{live("1", Errored), live("2", Off)}}, "stop 1 status"},
		"without waiting":        {Stop, Observed{Copies: []Live{live("1", Active), activating}}, "stop 1 status"},
		"and then the activated": {Stop, Observed{Copies: []Live{live("1", Off), activating}}, "wait"},
		"nothing to stop":        {Stop, Observed{}, "!missing"},
		"one of ours":            {Release, Observed{Copies: []Live{labelled}}, "release 1 reason"},
		"one of theirs":          {Release, Observed{Copies: []Live{live("1", Active)}}, ""},
		"all that can be seen": {
			Stop, Observed{Copies: []Live{live("1", Active)}, Doubt: errors.New("short")}, "stop 1 status; !incomplete",
		},
	} {
		c.observed.Now = now
		if got := summary(c.work(declared, c.observed, Options{Deadline: time.Minute})); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAPauseGoesByTheTag(t *testing.T) {
	for pause, holds := range map[report.Pause]bool{
		{Name: "old name", Tag: "t"}:       true,
		{Name: "old name", Tag: "urn:s|t"}: true,
		{Name: "n"}:                        true,
		{Name: "n", Tag: "other"}:          false,
	} {
		if found, ok := declared.Pause(report.Pauses{pause.Key(): pause}); ok != holds || ok && found.Name != "n" {
			t.Errorf("%+v: got %+v", pause, found)
		}
	}
}

func TestWhatIsShownOfASubscriptionThatNothingDeclares(t *testing.T) {
	theirs := live("1", Active, "criteria", "Goal?subject=Patient/SECRET", "channel.endpoint", "https://h/SECRET",
		"meta.tag.1.system", "http://hapifhir.io/x", "meta.tag.1.code", "IN_MEMORY")
	const want = "Subscription/1 (active): Goal?subject -> https://h/***, tagged t"
	if got := theirs.Brief().Describe().String(); got != want {
		t.Error(got)
	}
	if declared.HoldsNoSecret(theirs) || !declared.HoldsNoSecret(live("1", Active)) {
		t.Error("only an answer about a plain queue may be shown")
	}
}
