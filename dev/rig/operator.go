package rig

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/tidwall/gjson"

	"github.com/fhiroperator/fhir-operator/dev/stack"
)

// IntakeKey is the key that Serve's intake listener takes.
const IntakeKey = "intake-key"

// Operator runs the binary with nothing in its environment but Env, and away from the project's folder.
type Operator struct {
	T      T
	Binary Binary
	Env    []string
}

// Binary is the paths of the operator's builds: one for run, and one for every other command.
type Binary struct{ Service, Command string }

// OneBinary is a build that serves for both.
func OneBinary(path string) Binary { return Binary{path, path} }

func (b Binary) pathFor(args []string) string {
	if len(args) > 0 && args[0] == "run" {
		return b.Service
	}
	return b.Command
}

// Built returns the binary that make build has made.
func Built(t T, env ...string) Operator {
	root, err := stack.Root()
	Must(t, err)
	return Operator{
		t,
		OneBinary(filepath.Join(root, "bin", "operator")),
		append(env, "OPERATOR_CACHE_DIR="+t.TempDir()),
	}
}

// Install builds the operator into a folder. The service has the race detector if the caller has it. The commands do
// without, since it would take most of the tests' time, and the service and the packages' own tests run their code.
func Install(dir string) (Binary, error) {
	plain := filepath.Join(dir, "operator")
	if err := build(plain); err != nil {
		return Binary{}, err
	}
	info, ok := debug.ReadBuildInfo()
	if !ok || !slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return OneBinary(plain), nil
	}
	racing := filepath.Join(dir, "operator-race")
	return Binary{Service: racing, Command: plain}, build(racing, "-race")
}

func build(path string, flags ...string) error {
	const operator = "github.com/fhiroperator/fhir-operator/cmd/operator"
	cmd := exec.Command("go", slices.Concat([]string{"build", "-o", path}, flags, []string{operator})...)
	cmd.Stderr = os.Stderr
	return cmd.Run()
}

// With adds settings, as NAME=value without the OPERATOR_ prefix. A later one wins.
func (o Operator) With(settings ...string) Operator {
	o.Env = slices.Clone(o.Env)
	for _, setting := range settings {
		o.Env = append(o.Env, "OPERATOR_"+setting)
	}
	return o
}

// Process is the binary, running or ended.
type Process struct {
	t              T
	cmd            *exec.Cmd
	stdout, stderr output
	exited         chan struct{}
}

type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// Start starts a command, which is killed at the end if it is still running.
func (o Operator) Start(args ...string) *Process {
	o.T.Helper()
	p := &Process{t: o.T, cmd: exec.Command(o.Binary.pathFor(args), args...), exited: make(chan struct{})}
	// Under the race detector, each exit would take a second.
	p.cmd.Env = append([]string{"GORACE=atexit_sleep_ms=0"}, o.Env...)
	p.cmd.Dir = os.TempDir()
	p.cmd.SysProcAttr = stack.Tethered(syscall.SIGKILL)
	p.cmd.Stdout, p.cmd.Stderr = &p.stdout, &p.stderr
	Must(o.T, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait()
		close(p.exited)
	}()
	o.T.Cleanup(func() {
		p.Kill()
		if _, race, found := strings.Cut(p.Log(), "WARNING: DATA RACE"); found {
			o.T.Fatalf("%v has a data race:%.6000s", args, race)
		}
	})
	return p
}

// Run runs a command that must end with the given exit code.
func (o Operator) Run(code int, args ...string) *Process {
	o.T.Helper()
	return o.Start(args...).Expect(code)
}

// JSON is Run with --output json.
func (o Operator) JSON(code int, args ...string) gjson.Result {
	o.T.Helper()
	return gjson.Parse(o.Run(code, append(args, "--output", "json")...).Stdout())
}

// Serve starts operator run on free ports, and waits until it has started.
func (o Operator) Serve(args ...string) *Process {
	o.T.Helper()
	p := o.With("ADMIN_LISTEN=127.0.0.1:0").Start(append([]string{"run"}, args...)...)
	p.AwaitLog(`"msg":"started"`)
	return p
}

// WithIntake turns the intake listener on, with IntakeKey.
func (o Operator) WithIntake() Operator {
	return o.With("INTAKE_LISTEN=127.0.0.1:0", "INTAKE_KEY="+IntakeKey)
}

// Wait returns the exit code once the process has ended.
func (p *Process) Wait() int {
	<-p.exited
	return p.cmd.ProcessState.ExitCode()
}

// Expect waits for the process to end with the given exit code.
func (p *Process) Expect(code int) *Process {
	p.t.Helper()
	if got := p.Wait(); got != code {
		p.t.Fatalf("%v: exit %d, want %d\n%.4000s\n%.4000s", p.cmd.Args[1:], got, code, p.Stdout(), p.Log())
	}
	return p
}

// Running reports whether the process has not ended.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Kill is kill -9.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

// Terminate sends SIGTERM, after which the process must exit with 0.
func (p *Process) Terminate() {
	p.t.Helper()
	Must(p.t, p.cmd.Process.Signal(syscall.SIGTERM))
	p.Expect(0)
}

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Stdout is what it has printed so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Log is what it has written to stderr so far.
func (p *Process) Log() string { return p.stderr.String() }

// AwaitLog waits until the log holds a text.
func (p *Process) AwaitLog(text string) {
	p.t.Helper()
	Eventually(p.t, "the log has "+text, func() bool {
		running := p.Running() // Asked first, so that the log of a process that has ended is whole.
		found := strings.Contains(p.Log(), text)
		if !running && !found {
			p.t.Fatalf("the operator ended before it logged %s:\n%s", text, p.Log())
		}
		return found
	})
}

func (p *Process) listener(setting, token string) FHIR {
	address := gjson.Get(p.Log(), `..#(setting=="`+setting+`").address`).Str
	return FHIR{T: p.t, URL: "http://" + address, Token: token}
}

// Admin is a client of its admin listener.
func (p *Process) Admin() FHIR { return p.listener("admin.listen", "") }

// Intake is a client of its intake listener.
func (p *Process) Intake() FHIR { return p.listener("intake.listen", IntakeKey) }

// Metric returns the sum of the series that start with a text.
func (p *Process) Metric(prefix string) (sum float64) {
	for line := range strings.Lines(p.Admin().OK("GET", "metrics", "").Text) {
		if strings.HasPrefix(line, prefix) {
			sum += gjson.Parse(line[strings.LastIndexByte(line, ' '):]).Num
		}
	}
	return sum
}
