package config

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"

	"github.com/fhiroperator/fhir-operator/dev/rig"
)

func TestTheShippedSettingsCanBeReviewedWithoutTheirSecrets(t *testing.T) {
	for _, folder := range []string{"base", "overlays/azure"} {
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		AddFlags(flags)
		rig.Must(t, flags.Set("config", "../manifests/"+folder+"/operator.yaml"))
		c, err := Review(flags, nil)
		if err != nil || c.Absent["database.url"] == nil || !c.IsAnotherMachines || c.CheckRun() != nil {
			t.Errorf("%s: %+v, %v", folder, c, err)
		}
		if _, err := Load(flags, nil); err == nil {
			t.Errorf("%s loads", folder)
		}
	}
}

func TestVariablesComeFromTheFileAndTheEnvironment(t *testing.T) {
	c, err := load(t, "var: {a: 010, Both: file, empty: ''}\nvar.flat: x", []string{"VAR_BOTH= env ", "VAR_A="})
	rig.Must(t, err)
	if diff := cmp.Diff(map[string]string{"A": "010", "BOTH": "env", "FLAT": "x"}, c.Variables); diff != "" {
		t.Error(diff)
	}
	for file, want := range map[string]string{
		"var: {a: x, A: y}":  "already set",
		"var: {a-b: x}":      "only letters",
		"var: {a: '${KEY}'}": "cannot hold",
		"var: {a: {b: c}}":   "single value",
	} {
		if _, err := load(t, file, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", file, err)
		}
	}
}
