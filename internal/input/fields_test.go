package input

import (
	"maps"
	"testing"
)

func TestFields(t *testing.T) {
	type values = map[string]string
	for _, c := range []struct {
		name, text string
		want       values
		err        string
	}{
		{name: "as typed", text: "a: 010\nb: ' x '", want: values{"a": "010", "b": "x"}},
		{name: "a null is absent", text: "a:\nb: ~"},
		{name: "alias", text: "a: &x 1\nb: *x", want: values{"a": "1", "b": "1"}},
		{name: "its own key wins", text: "<<: {a: 1, b: 1}\nb: 2", want: values{"a": "1", "b": "2"}},
		{name: "so does its own null", text: "<<: {a: 1}\na:"},
		{name: "the first merge wins", text: "<<: [{a: 1}, {a: 2, b: 2}]", want: values{"a": "1", "b": "2"}},
		{name: "twice", text: "a: 1\na: 2", want: values{"a": "1"}, err: `f:2: the key "a" appears twice in it`},
		{name: "unknown in a merge", text: "<<: {c: 1}", err: `f:1: unknown key "c" in it: the keys are a, b`},
		{name: "a list", text: "[a]", err: "f:1: it must be a mapping of keys to values"},
		{
			name: "every mistake",
			text: "c: 1\na: [1]",
			want: values{"a": ""},
			err:  "f:1: unknown key \"c\" in it: the keys are a, b\nf:2: a must be a single value",
		},
	} {
		f := Parse("f", []byte(c.text))
		got := values{}
		for key, node := range f.Fields(f.Documents[0], "it", "a", "b") {
			got[key] = f.String(node, key)
		}
		if !maps.Equal(got, c.want) || message(f.Err()) != c.err {
			t.Errorf("%s: got %v, %v", c.name, got, f.Err())
		}
	}
}

func TestWhatIsAbsentIsEmptyAndNoMistake(t *testing.T) {
	var f File
	if len(f.Fields(nil, "a")) > 0 || f.List(nil, "a") != nil || f.String(nil, "a") != "" || f.Bool(nil, "a") {
		t.Error("something came of nothing")
	}
	if err := f.Err(); err != nil {
		t.Error(err)
	}
}

func TestList(t *testing.T) {
	f := Parse("f", []byte("[a, b]\n---\na"))
	if items := f.List(f.Documents[0], "it"); len(items) != 2 || items[1].Value != "b" || f.Err() != nil {
		t.Errorf("got %v, %v", items, f.Err())
	}
	if items := f.List(f.Documents[1], "it"); items != nil || message(f.Err()) != "f:3: it must be a list" {
		t.Errorf("got %v, %v", items, f.Err())
	}
}

func TestBool(t *testing.T) {
	const refusal = "f:1: it must be true or false, without quotes"
	for _, c := range []struct {
		text string
		want bool
		err  string
	}{
		{"true", true, ""},
		{"False", false, ""},
		{"yes", true, ""},
		{`"true"`, false, refusal},
		{"1", false, refusal},
	} {
		f := Parse("f", []byte(c.text))
		if got := f.Bool(f.Documents[0], "it"); got != c.want || message(f.Err()) != c.err {
			t.Errorf("%s: got %v, %v", c.text, got, f.Err())
		}
	}
}
