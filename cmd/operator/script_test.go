package main

import (
	"errors"
	"flag"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/dev/rig"
)

var update = flag.Bool("update", false, "rewrite the expected output in testdata")

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"operator": main}) }

// TestScripts pins what people read, and the exit codes. Each script has an in-memory server of its own.
func TestScripts(t *testing.T) {
	server := func(ts *testscript.TestScript) *rig.InMemory { return ts.Value("server").(*rig.InMemory) }
	testscript.Run(t, testscript.Params{
		Dir:           "testdata",
		UpdateScripts: *update,
		Setup: func(env *testscript.Env) error {
			m := rig.NewInMemory(t).Listen()
			env.Values["server"] = m
			env.Setenv("OPERATOR_FHIR_URL", m.URL)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// exit CODE ARGS... runs the operator, which must end with that code.
			"exit": func(ts *testscript.TestScript, _ bool, args []string) {
				code := 0
				if exit, ok := errors.AsType[*exec.ExitError](ts.Exec("operator", args[1:]...)); ok {
					code = exit.ExitCode()
				}
				if strconv.Itoa(code) != args[0] {
					ts.Fatalf("exit %d", code)
				}
			},
			// put JSON... writes resources.
			"put": func(ts *testscript.TestScript, _ bool, args []string) {
				server(ts).FHIR.Put(strings.Join(args, " "))
			},
			// set Type/id PATH VALUE edits one.
			"set": func(ts *testscript.TestScript, _ bool, args []string) {
				server(ts).FHIR.Put(rig.Edit(server(ts).FHIR.OK("GET", args[0], "").Text, args[1], args[2]))
			},
			// subscription ID TAG CRITERIA QUEUE adds one that is active.
			"subscription": func(ts *testscript.TestScript, _ bool, args []string) {
				subscription := rig.Subscription(args[1], args[2], args[3])
				server(ts).FHIR.Put(rig.Edit(subscription, "id", args[0], "status", "active"))
			},
			// refuse STATUS has the server refuse everything.
			"refuse": func(ts *testscript.TestScript, _ bool, args []string) {
				status, _ := strconv.Atoi(args[0])
				server(ts).StandIn.Inject(firearrow.Fault{Kind: firearrow.Status, Status: status})
			},
		},
	})
}
