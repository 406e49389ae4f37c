// Package pgbed is the fixture for tests that need only PostgreSQL: a database of their own, the server in memory, and
// the operator's mirror between them, with small pages and windows.
package pgbed

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/dev/expect"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/dev/stack"
	"github.com/fhiroperator/fhir-operator/internal/feed"
	"github.com/fhiroperator/fhir-operator/internal/input"
	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/postgres"
	"github.com/fhiroperator/fhir-operator/internal/projection"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/internal/view"
)

// cluster is shared by a package's tests, and started by the first that needs it.
var cluster struct {
	once     sync.Once
	postgres *stack.Postgres
	err      error
}

// Main runs a package's tests, and removes the cluster afterwards.
func Main(m *testing.M) {
	code := m.Run()
	if cluster.postgres != nil {
		cluster.postgres.Close()
	}
	os.Exit(code)
}

// Cluster returns the package's cluster, or skips the test under -short.
func Cluster(t *testing.T) *stack.Postgres {
	if testing.Short() {
		t.Skip("it needs PostgreSQL")
	}
	cluster.once.Do(func() { cluster.postgres, cluster.err = stack.StartPostgres(false) })
	rig.Must(t, cluster.err)
	return cluster.postgres
}

// Bed is one operator's view of an empty server and an empty database.
type Bed struct {
	*testing.T
	*rig.InMemory
	// Database is the superuser's URL.
	Database string
	DB       *postgres.DB
	Mirror   *mirror.Mirror
	// Views are those declared. At first that is bp.
	Views []*view.View
}

// New makes a bed, and lets the test run in parallel.
func New(t *testing.T) *Bed {
	postgres := Cluster(t)
	t.Parallel()
	return On(t, postgres)
}

// On makes a bed on a cluster of the test's own.
func On(t *testing.T, postgres *stack.Postgres) *Bed {
	b := &Bed{T: t, InMemory: rig.NewInMemory(t), Database: rig.NewDatabase(t, postgres)}
	b.Declare(b.BP())
	return b.Replica(b.Database)
}

// Replica returns another operator on the same server, which reaches the database by a URL.
func (b *Bed) Replica(url string) *Bed {
	db, err := postgres.Open(postgres.Login{URL: input.NewSecret(url)}, "public", 8)
	rig.Must(b, err)
	b.Cleanup(db.Close)
	replica := *b
	replica.DB = db
	replica.Mirror = &mirror.Mirror{
		Registry: &mirror.Registry{Catalog: postgres.Catalog{DB: db}, URL: b.URL},
		Handler:  &projection.Handler{FHIR: b.Client(), Store: postgres.Projection{DB: db, Server: b.URL}},
		Store:    postgres.Mirror{DB: db, Server: b.URL},
		Dialect:  feed.HAPI{}, Now: time.Now, PageSize: 10, WindowSize: 40,
	}
	return &replica
}

// DatabaseName is the name in Database.
func (b *Bed) DatabaseName() string { return b.SQL(`SELECT current_database()`) }

// NewRole makes a role that can log in, and returns its name and its URL. Roles belong to the whole cluster.
func (b *Bed) NewRole(suffix, options string) (name, url string) {
	name = b.DatabaseName() + "_" + suffix
	b.SQL(`CREATE ROLE ` + name + ` LOGIN ` + options)
	return name, strings.Replace(b.Database, "postgres@", name+"@", 1)
}

// NewService makes a role with no more rights than the manual asks for.
func (b *Bed) NewService(options string) (name, url string) {
	name, url = b.NewRole("service", options)
	b.SQL(`GRANT CREATE ON DATABASE ` + b.DatabaseName() + ` TO ` + name)
	b.SQL(`GRANT CREATE ON SCHEMA public TO ` + name)
	return name, url
}

// BP is the definition of the shipped view.
func (b *Bed) BP() string { return rig.ProjectFile(b, "manifests/base/declarations/bp.yaml") }

// BPNamed is the same under another name.
func (b *Bed) BPNamed(name string) string {
	return strings.Replace(b.BP(), "name: bp", "name: "+name, 1)
}

// ChangedBP is the shipped view with a column more.
func (b *Bed) ChangedBP() string { return b.BP() + "      - {name: status, path: status}\n" }

// Declare replaces the declared views.
func (b *Bed) Declare(definitions ...string) {
	b.Views = nil
	for _, definition := range definitions {
		v, err := view.Compile("view", []byte(definition))
		rig.Must(b, err)
		b.Views = append(b.Views, v)
	}
}

// Fill stores the blood pressures o0 and on, of ten patients in turn, a minute apart and ending a day ago.
func (b *Bed) Fill(n int) {
	start := time.Now().Add(-24*time.Hour - time.Duration(n)*time.Minute)
	for i := range n {
		id := "o" + strconv.Itoa(i)
		resource := rig.BP(id, "p"+strconv.Itoa(i%10), "final", 120, 80)
		b.Server.Load("Observation", id, resource, start.Add(time.Duration(i)*time.Minute))
	}
}

// TrySweep sweeps once the server's clock has passed every write so far.
func (b *Bed) TrySweep() report.Run {
	b.Tick()
	return b.Mirror.Sweep(b.Context(), mirror.SweepRequest{Declared: mirror.Declared{Views: b.Views}})
}

// Tick waits until the next write has a later time than the last.
func (b *Bed) Tick() {
	now := time.Now().Truncate(feed.Tick)
	rig.Eventually(b, "the clock moves", func() bool { return time.Since(now) > feed.Tick })
}

// Sweep is a sweep that must succeed, and find problems of just these kinds.
func (b *Bed) Sweep(kinds ...report.Kind) report.Run {
	b.Helper()
	return b.expect(b.TrySweep(), kinds)
}

// Verify is a verify that must succeed, and find problems of just these kinds.
func (b *Bed) Verify(req mirror.VerifyRequest, kinds ...report.Kind) report.Run {
	b.Helper()
	req.Declared.Views = b.Views
	return b.expect(b.Mirror.Verify(b.Context(), req), kinds)
}

func (b *Bed) expect(run report.Run, kinds []report.Kind) report.Run {
	b.Helper()
	var found []report.Kind
	for _, p := range run.Problems {
		found = append(found, p.Kind)
	}
	if run.Error != "" || !slices.Equal(found, kinds) {
		b.Fatalf("want the problems %v, and got %+v", kinds, run)
	}
	return run
}

// Index is a run of the job indexes that must succeed. It returns the notes of its changes.
func (b *Bed) Index() (notes []string) {
	b.Helper()
	for _, change := range b.expect(b.Mirror.Index(b.Context(), mirror.Declared{Views: b.Views}), nil).Changes {
		notes = append(notes, change.Notes...)
	}
	return notes
}

// Hint hands the operator a notification about an Observation.
func (b *Bed) Hint(id string) projection.Result {
	targets, err := b.Mirror.Registry.Targets(b.Context(), mirror.Declared{Views: b.Views}, "Observation")
	if err != nil {
		return projection.Result{Err: err}
	}
	return b.Mirror.Handler.Handle(b.Context(), targets, []projection.Hint{{Type: "Observation", ID: id}})[0]
}

// Erase erases Type/id.
func (b *Bed) Erase(subject string) (projection.Receipt, error) {
	ref, err := projection.ParseRef(subject)
	rig.Must(b, err)
	return postgres.Projection{DB: b.DB}.Erase(b.Context(), []projection.Ref{ref}, "test", true)
}

// SQL runs statements as the superuser, and returns the last one's rows on one line.
func (b *Bed) SQL(sql string) string {
	b.Helper()
	return strings.Join(rig.SQL(b, b.Database, sql), " ")
}

// Hold runs statements in a transaction, which stays open until it is released or the test ends.
func (b *Bed) Hold(sql string) (release func()) {
	conn, err := pgx.Connect(b.Context(), b.Database)
	rig.Must(b, err)
	release = sync.OnceFunc(func() {
		_, _ = conn.Exec(b.Context(), `ROLLBACK`) // At the test's end, closing does the same.
		_ = conn.Close(b.Context())
	})
	b.Cleanup(release)
	_, err = conn.Exec(b.Context(), `BEGIN; `+sql)
	rig.Must(b, err)
	return release
}

// Equal ends the test unless two values are equal.
func (b *Bed) Equal(got, want any) {
	b.Helper()
	if !expect.Equal(b.T, got, want) {
		b.FailNow()
	}
}

// Contains ends the test unless a text has every part.
func (b *Bed) Contains(text string, parts ...string) {
	b.Helper()
	if !expect.Contains(b.T, text, parts...) {
		b.FailNow()
	}
}

// EqualsServer checks the view bp against the server.
func (b *Bed) EqualsServer() {
	b.Helper()
	b.Equal(rig.SQL(b, b.Database, rig.BPQuery), b.FHIR.BPRows())
}
