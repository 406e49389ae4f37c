package oncall

import (
	"flag"
	"log"
	"os"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/dev/stack"
)

var binary rig.Binary

func TestMain(m *testing.M) {
	flag.Parse()
	dir, err := os.MkdirTemp("", "fhir-operator-bin-")
	defer os.RemoveAll(dir)
	if err == nil && !testing.Short() {
		binary, err = rig.Install(dir)
	}
	if err != nil {
		log.Panic(err)
	}
	m.Run()
}

// scene is a server, a database, and an operator that is set up for both. No other test shares them.
type scene struct {
	*testing.T
	*rig.InMemory
	postgres *stack.Postgres
	database string
	operator rig.Operator
	daemon   *rig.Process
}

func newScene(t *testing.T) *scene {
	if testing.Short() {
		t.Skip("it needs the real services: run make test")
	}
	t.Parallel()
	postgres, err := stack.StartPostgres(false)
	t.Cleanup(postgres.Close)
	rig.Must(t, err)
	s := &scene{T: t, InMemory: rig.NewInMemory(t), postgres: postgres, database: postgres.URL("postgres")}
	s.operator = rig.Operator{T: t, Binary: binary}.With(
		"FHIR_URL="+s.Listen().URL, "DATABASE_URL="+s.database, "CACHE_DIR="+t.TempDir(), "RECHECK=1s", "ACTOR=on-call")
	return s
}

// addQueues gives it a storage account, and so a heartbeat.
func (s *scene) addQueues() *stack.Azurite {
	azurite, err := stack.StartAzurite()
	rig.Must(s, err)
	s.Cleanup(azurite.Close)
	s.DeliverTo(azurite.Enqueue)
	s.operator = s.operator.With("QUEUES_CONNECTION_STRING="+azurite.ConnectionString, "HEARTBEAT_EVERY=10s")
	return azurite
}

func (s *scene) serve(settings ...string) {
	s.daemon = s.operator.WithIntake().With(append(settings, "ACTOR=replica")...).Serve()
}

func (s *scene) serveUntilOK(settings ...string) {
	s.Helper()
	s.serve(settings...)
	s.await("verdict", `"ok"`)
}

func (s *scene) status() gjson.Result { return s.daemon.Admin().OK("GET", "status", "").Result }

// await waits until a path of /status has a value, and returns that status.
func (s *scene) await(path, want string) (status gjson.Result) {
	s.Helper()
	defer func() {
		if s.Failed() {
			s.Logf("the last status: %s", status.Get("{verdict,problems,lacking}"))
		}
	}()
	rig.Eventually(s, path+" is "+want, func() bool {
		status = s.status()
		return status.Get(path).Raw == want
	})
	return status
}
