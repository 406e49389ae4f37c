package incidents

import (
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/dev/stack"
)

var (
	services *stack.Stack
	binary   rig.Binary
)

func TestMain(m *testing.M) {
	flag.Parse()
	if !testing.Short() {
		dir, err := os.MkdirTemp("", "fhir-operator-bin-")
		defer os.RemoveAll(dir)
		if err == nil {
			binary, err = rig.Install(dir)
		}
		if err == nil {
			services, err = stack.Start(stack.QuickToStart)
		}
		if err != nil {
			log.Panic(err)
		}
		defer services.Close()
	}
	m.Run()
}

// scene is an operator at work, a steady stream of requests, and an application that completes them.
type scene struct {
	*testing.T
	server      rig.FHIR
	operator    rig.Operator
	daemon      *rig.Process
	application *rig.Application
	// name is what missed calls the stream's receiver, and write makes its next resource.
	name       string
	write      func(id string) string
	stopStream func()

	mu sync.Mutex
	// written has the Type/id of each of the stream's resources.
	written []string
}

// newScene has the default heartbeat. Its manifests are the shipped ones, with handled_within cut short.
func newScene(t *testing.T, settings ...string) *scene {
	emptyServer(t)
	return startScene(t, settings...)
}

func emptyServer(t *testing.T) rig.FHIR {
	if testing.Short() {
		t.Skip("it needs the real services: run make test")
	}
	rig.Empty(t, services)
	return rig.FHIR{T: t, URL: services.HAPIURL}
}

// startScene is newScene on the server as it is.
func startScene(t *testing.T, settings ...string) *scene {
	shipped := rig.ProjectFile(t, "manifests/base/declarations/subscriptions.yaml")
	folder := rig.Folder(t, "subscriptions.yaml", strings.Replace(shipped, "15m", "10s", 1))
	database, err := services.Postgres.NewDatabase()
	rig.Must(t, err)
	s := &scene{T: t, server: rig.FHIR{T: t, URL: services.HAPIURL}}
	s.stopStream = func() {}
	s.operator = rig.Operator{T: t, Binary: binary, Env: services.Env(database)}.
		With("CACHE_DIR="+t.TempDir(), "MANIFESTS="+folder, "INTERVAL=3s", "ACTOR=on-call").With(settings...)
	s.daemon = s.operator.Serve()
	s.await("a beat has arrived", func(status gjson.Result) bool {
		return status.Get("heartbeat.state").Str == "delivering" && s.server.AsDeclared()
	})
	return s
}

// requests starts the stream of WhatsApp requests, each for a patient of its own.
func (s *scene) requests() *scene {
	return s.stream("cr-events", "cr-events", func(id string) string {
		return rig.Edit(rig.WhatsApp(id, "active"), "subject.reference", "Patient/of-"+id)
	})
}

// stream returns once it is getting through.
func (s *scene) stream(name, queue string, write func(id string) string) *scene {
	s.name, s.write = name, write
	s.application = rig.StartApplication(s.server, services.Azurite, queue)
	ref := gjson.Get(write("probe"), "resourceType").Str + "/probe"
	// HAPI starts to match a little after it says active.
	rig.Eventually(s, "the first message arrives", func() bool {
		// HAPI skips a write that changes nothing, and refuses one that collides with the application's.
		s.server.Do("PUT", ref, rig.Edit(write("probe"), "note.0.text", time.Now().String()))
		return s.application.Received()[ref] > 0
	})
	rig.Eventually(s, "the probe is completed", func() bool {
		return s.server.Do("PUT", ref, rig.Edit(write("probe"), "status", "completed")).Status == http.StatusOK
	})
	s.pace(time.Second)
	s.flow(2)
	return s
}

// pace sets the time between the stream's resources.
func (s *scene) pace(pause time.Duration) {
	s.stopStream()
	s.stopStream = rig.Repeat(s, pause, func() { s.writeOne() })
}

func (s *scene) writeOne() (ref string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// HAPI's caches of ids outlast an expunge, so no two tests share one.
	id := fmt.Sprintf("r%x-%d", time.Now().Unix(), len(s.written))
	s.server.Put(`{"resourceType":"Patient","id":"of-` + id + `"}`) // HAPI searches only references that resolve.
	ref = s.server.Put(s.write(id)).Get("resourceType").Str + "/" + id
	s.written = append(s.written, ref)
	return ref
}

func (s *scene) sent() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.written)
}

// flow waits until the stream has written some more, which takes at least a second for each.
func (s *scene) flow(more int) {
	target := len(s.sent()) + more
	rig.Eventually(s, "the stream has gone on", func() bool { return len(s.sent()) >= target })
}

// last lets an incident last for a time, which is what the test is about.
func (s *scene) last(began time.Time, length time.Duration) {
	time.Sleep(time.Until(began.Add(length)))
}

func (s *scene) status() gjson.Result { return s.daemon.Admin().Do("GET", "status", "").Result }

func (s *scene) await(what string, holds func(status gjson.Result) bool) {
	s.Helper()
	defer func() {
		if s.Failed() {
			s.Log(s.status().Get("problems"), s.status().Get("heartbeat"))
		}
	}()
	rig.Eventually(s, what, func() bool {
		time.Sleep(200 * time.Millisecond) // Each status costs the machine that the other tests share.
		return holds(s.status())
	})
}

func (s *scene) awaitProblem(kind, subject, words string) {
	s.Helper()
	s.await(subject+" is "+kind+": "+words, func(status gjson.Result) bool {
		return slices.ContainsFunc(status.Get("problems").Array(), func(p gjson.Result) bool {
			isIt := p.Get("kind").Str == kind && p.Get("subject").Str == subject
			return isIt && strings.Contains(p.Get("detail").Str, words)
		})
	})
}

// awaitOne waits until a message that is written now has been handled.
func (s *scene) awaitOne() {
	ref := s.writeOne()
	rig.Eventually(s, ref+" arrives", func() bool { return s.application.Received()[ref] > 0 })
}

// missed returns the verdicts by Type/id. It fails if one is lost that had been handled before it asked.
func (s *scene) missed() map[string]string {
	s.Helper()
	before := s.application.Received()
	command := s.operator.Start("missed", s.name, "--output", "json")
	if command.Wait() == 2 {
		s.Fatal(command.Log())
	}
	verdicts := map[string]string{}
	for _, item := range gjson.Get(command.Stdout(), "items").Array() {
		ref := item.Get("resource").Str
		verdicts[ref] = item.Get("verdict").Str
		_, id, _ := strings.Cut(ref, "/")
		if before[ref] > 0 && verdicts[ref] == "lost" || item.Get("patient").Str != "Patient/of-"+id {
			s.Fatalf("it arrived %d times: %s", before[ref], item)
		}
	}
	return verdicts
}

// unreceived stops the stream, and returns what has not arrived by the time that a later message has.
func (s *scene) unreceived() []string {
	s.stopStream()
	s.awaitOne()
	received := s.application.Received()
	return slices.DeleteFunc(s.sent(), func(ref string) bool { return received[ref] > 0 })
}

// recover does what the runbook says, once the cause is mended. It returns the verdicts on what had not arrived.
func (s *scene) recover() map[string]string {
	s.Helper()
	s.unreceived()
	var verdicts map[string]string
	var lost []string
	rig.Eventually(s, "missed names all that has not arrived", func() bool {
		verdicts = s.missed()
		lost = s.unreceived()
		return !slices.ContainsFunc(lost, func(ref string) bool { return verdicts[ref] == "" })
	})
	s.resend()
	// The application's log tells on call which of the doubtful ones it has never had.
	s.awaitVerdictsOtherThan("lost")
	var doubtful []string
	for ref, verdict := range s.missed() {
		if verdict == "maybe" && s.application.Received()[ref] == 0 {
			doubtful = append(doubtful, ref)
		}
	}
	if len(doubtful) > 0 {
		s.resend(doubtful...)
	}
	s.resend() // A second time sends nothing.
	rig.Eventually(s, "all have arrived", func() bool { return len(s.unreceived()) == 0 })
	for ref, times := range s.application.Received() {
		if times > 1 && slices.Contains(lost, ref) {
			s.Errorf("%s arrived %d times", ref, times)
		}
	}
	s.Logf("%d written, %d had not arrived, verdicts %v", len(s.sent()), len(lost), count(verdicts))
	s.settle()
	return verdicts
}

func (s *scene) awaitVerdictsOtherThan(verdict string) {
	rig.Eventually(s, "none is "+verdict, func() bool {
		if count(s.missed())[verdict] == 0 {
			return true
		}
		s.resend() // A maybe has become lost, since it is unhandled by now.
		return false
	})
}

// resend waits for as long as the operator refuses.
func (s *scene) resend(refs ...string) {
	s.Helper()
	rig.Eventually(s, "the resend is allowed", func() bool {
		command := s.operator.Start(slices.Concat([]string{"missed", s.name, "--resend", "--yes"}, refs)...)
		isRefused := command.Wait() == 2
		if isRefused && !strings.Contains(command.Log(), "nothing more is sent") {
			s.Fatal(command.Log())
		}
		return !isRefused
	})
}

// settle dismisses what the other Subscriptions may have missed, after which nothing is wrong.
func (s *scene) settle() {
	s.await("all is well", func(status gjson.Result) bool {
		for _, subject := range status.Get(`problems.#(kind=="missed")#.subject`).Array() {
			if subject.Str != s.name {
				s.operator.Run(0, "missed", subject.Str, "--dismiss", "--reason", "nobody waits for these")
			}
		}
		return status.Get("healthy").Bool()
	})
	s.operator.Run(0, "status")
	pages := s.daemon.Admin().OK("GET", "", "").Text + s.daemon.Admin().OK("GET", "metrics", "").Text
	if strings.Contains(s.daemon.Log()+pages+s.status().Raw+s.operator.Run(0, "history").Stdout(), "of-r") {
		s.Error("a patient's id is shown")
	}
}

func count(verdicts map[string]string) map[string]int {
	counts := map[string]int{}
	for _, verdict := range verdicts {
		counts[verdict]++
	}
	return counts
}

func (s *scene) managed() string {
	return "Subscription/" + s.server.Search("Subscription?_tag=sidecar-cr-events")[0].Get("id").Str
}

func (s *scene) history(args ...string) (steps []string) {
	for _, e := range s.operator.JSON(0, append([]string{"history"}, args...)...).Get("events").Array() {
		steps = append(steps, strings.TrimSpace(e.Get("type").Str+" "+e.Get("what").Str+" "+e.Get("step").Str))
	}
	return steps
}

// inOrder fails unless the steps have these among them, in this order.
func (s *scene) inOrder(steps []string, want ...string) {
	s.Helper()
	rest := steps
	for _, step := range want {
		i := slices.Index(rest, step)
		if i < 0 {
			s.Fatalf("%q is missing or early in %q", step, steps)
		}
		rest = rest[i+1:]
	}
}
