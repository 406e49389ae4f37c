package manifests

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding/unicode"

	"github.com/fhiroperator/fhir-operator/dev/rig"
)

func load(dir string) (Set, error) {
	folder, err := Read(dir)
	if err != nil {
		return Set{}, err
	}
	return folder.Parse(func(string) Sources { return ReadSources }, nil)
}

func TestShippedManifestsLoad(t *testing.T) {
	set, err := load("")
	if err != nil || len(set.Queues) != 7 || len(set.Views) != 1 || len(set.Subscriptions) != 4 {
		t.Fatalf("%+v, %v", set, err)
	}
	for i, d := range set.Subscriptions {
		if got := [3]string{d.Tag.String(), d.Criteria, d.Channel.Queue()}; got != rig.Defaults()[i] {
			t.Errorf("got %v", got)
		}
	}
	if examples, err := load("examples"); err != nil || len(examples.Views) != 3 {
		t.Errorf("examples: %v", err)
	}
}

const one = "subscriptions:\n  - name: a\n    tag: t\n    criteria: Task?status=ready&code=x,y\n    queue: tasks\n"

func oneWith(old, replacement string) string { return strings.Replace(one, old, replacement, 1) }

func TestFilesAsPeopleSaveThem(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(one)
	want, _ := load(rig.Folder(t, "a.yaml", one))
	for name, text := range map[string]string{
		"a BOM and CRLF": "\ufeff" + strings.ReplaceAll(one, "\n", "  \r\n"),
		"UTF-16":         utf16,
		"folded":         oneWith("Task?status=ready&code=x,y", ">\n      Task?status=ready\n      &code=x,\n      y"),
		"documents":      "---\n" + one + "---\n",
		"a merge": "subscriptions:\n  - <<: {tag: t, queue: tasks, name: b}\n" +
			"    name: a\n    criteria: Task?status=ready&code=x,y\n",
		"JSON": "{\n\t" + `"subscriptions": [{"name": "a", "tag": "t", ` +
			`"criteria": "Task?status=ready\u0026code=x,y", "queue": "tasks"}]}`,
	} {
		got, err := load(rig.Folder(t, "A.YML", text, ".hidden.yaml", "[", "README.md", "["))
		diff := cmp.Diff(want.Subscriptions, got.Subscriptions)
		if err != nil || diff != "" || len(got.Subscriptions) != 1 {
			t.Errorf("%s: %v %s", name, err, diff)
		}
	}
}

func TestMistakesNameThePlace(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := range 12 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 9))
	}
	const view = "{name: %s, resource: Task, select: [{column: [{name: %s, path: id}]}]}"
	const hook = "channel: {type: rest-hook, endpoint: 'https://h', header: ['K: ${UNSET_HERE}']}"
	for _, c := range [][2]string{
		{one + "    queu: x\n", `a.yaml:6: unknown key "queu"`},
		{one + "    lifetime: 30\n", `a.yaml:6: a: lifetime: "30" is not a duration`},
		{one + "    pending: status=ready\n", "a.yaml:6: a: pending needs handled_within"},
		{one + "    handled_within: 15\n", `a.yaml:6: a: handled_within: "15" is not a duration`},
		{one + "    handled_within: 7d\n", "a.yaml:6: a: handled_within must be from 1s to 3d"},
		{one + "    handled_within: 1m\n    pending: Task?status=ready\n", "a.yaml:7: a: pending holds only further"},
		{one + "    handled_within: 1m\n    pending: status=\n", "a.yaml:7: a: pending: status has an empty value"},
		{oneWith("name: a", "name: renew"), "that is not a job's"},
		{one + "    tag: u\n", `a.yaml:6: the key "tag" appears twice`},
		{one + one[15:], "a.yaml:6: the name a is declared twice"},
		{one + "  - {name: b, tag: s|t, absent: true}", "a.yaml:6: b: the tag s|t is also declared by a"},
		{one + "queues: [Bad_Name]", `a.yaml:6: "Bad_Name" is not a queue name`},
		{oneWith("tag: t", "tag: ''"), "a.yaml:3: a: tag must be"},
		{oneWith("ready", ""), "a.yaml:4: a: status has an empty value"},
		{oneWith("queue: tasks", "owner: o"), "give either queue or channel"},
		{oneWith("queue: tasks", hook), "a.yaml:5: the environment variable UNSET_HERE is not set"},
		{oneWith("Task?status=ready&code=x,y", "[*]"), "(line 4 needs quotes around [*])"},
		{one + "    extension: [{url: u, valueDecimal: .inf}]", "a.yaml:6: the extension u has a number"},
		{"", "the file is empty"},
		{oneWith("ready", "ready\u200b"), "a.yaml:4: a: criteria has a character that cannot be seen"},
		{oneWith("    tag", "\ttag"), "(line 3 is indented with a tab"},
		{"subscriptions: []", "declares nothing"},
		{"# caf\xe9\n" + one, "not UTF-8"},
		{"s\x00u\x00b\x00", "UTF-16 without a byte order mark"},
		{bomb, "aliases expanded"},
		{"a: &a [*a]", "nesting is deeper"},
		{strings.Repeat("#", 1<<20+1), "limit of 1 MiB"},
		{fmt.Sprintf(view, "v", "version"), "reserved for a bookkeeping column"},
		{fmt.Sprintf(view, strings.Repeat("v", 53), "a"), "limit of 63 bytes"},
	} {
		text, want := c[0], c[1]
		if _, err := load(rig.Folder(t, "a.yaml", text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %.300v, want %s", err, want)
		}
	}
	if _, err := load(t.TempDir()); err == nil || !strings.Contains(err.Error(), "has 0 .yaml") {
		t.Errorf("an empty folder: %v", err)
	}
}

func TestTheSchemaAgreesWithTheLoader(t *testing.T) {
	schema, err := jsonschema.NewCompiler().Compile("schema.json")
	rig.Must(t, err)
	entry := func(fields string) string { return "subscriptions: [{name: a, tag: t, " + fields + "}]" }
	const hook = "channel: {type: rest-hook, endpoint: 'https://h', payload: p, header: ['A: b'], deletes: true}"
	const extended = "trust_criteria: true, extension: [{url: u, valueInteger: 1}]"
	for text, valid := range map[string]bool{
		rig.ProjectFile(t, "manifests/base/declarations/subscriptions.yaml"): true,

		entry("absent: true"): true,
		entry("owner: o, criteria: 'Task?', lifetime: 30d, " + hook):        true,
		entry("criteria: [Task, Goal], queue: abc, " + extended):            true,
		entry("criteria: '[*]', queue: abc, extension: [{url: u}]"):         false,
		entry("criteria: 'Task?'"):                                          false,
		one + "    pending: status=ready\n":                                 false,
		oneWith("name: a", "name: deliveries") + "    handled_within: 1h\n": true,
		one + "    queu: x\n":                                               false,
		"queues: [Bad]":                                                     false,
	} {
		var document any
		rig.Must(t, yaml.Unmarshal([]byte(text), &document))
		_, errLoad := load(rig.Folder(t, "a.yaml", text))
		if errSchema := schema.Validate(document); (errSchema == nil) != valid || (errLoad == nil) != valid {
			t.Errorf("%s: schema: %v; loader: %v", text, errSchema, errLoad)
		}
	}
	reference := rig.ProjectFile(t, "docs/manifests.md")
	properties := rig.ProjectFile(t, "manifests/schema.json")
	for _, key := range append(subscriptionKeys, channelKeys...) {
		if !strings.Contains(reference, key+"` |") || !strings.Contains(properties, `"`+key+`": {`) {
			t.Errorf("docs/manifests.md or schema.json lacks %s", key)
		}
	}
}

func TestAWatcherKeepsTheLastGoodManifests(t *testing.T) {
	dir := rig.Folder(t, "a.yaml", one)
	w, err := Watch(t.Context(), Source{Dir: dir, Secrets: NoSecrets})
	rig.Must(t, err)
	var got []string
	for _, text := range []string{one, one, "queues: [half]", "[", "[", "[", "queues: [other]", "queues: [other]"} {
		rig.Must(t, os.WriteFile(filepath.Join(dir, "a.yaml"), []byte(text), 0o600))
		changed, err := w.Poll(t.Context())
		got = append(got, fmt.Sprint(changed, err != nil, w.Current().Queues, len(w.Problems())))
	}
	quiet := "false false [tasks] 0"
	refused := "false false [tasks] 1"
	want := []string{quiet, quiet, quiet, quiet, "false true [tasks] 1", refused, refused, "true false [other] 0"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(one + "  - {name: b, tag: u, criteria: 'Task?', " +
		"channel: {type: rest-hook, endpoint: 'https://h?${keep}', header: [A: b]}}\nqueues: [abc]")
	f.Fuzz(func(t *testing.T, text string) {
		_, err := Folder{{"dir/a.yaml", text}}.Parse(NoSecrets, nil)
		if err != nil && !strings.HasPrefix(err.Error(), "dir") {
			t.Errorf("the error names no place: %v", err)
		}
	})
}
