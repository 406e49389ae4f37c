package e2e

import (
	"flag"
	"log"
	"os"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azqueue/v2"
	"github.com/google/go-cmp/cmp"

	"github.com/fhiroperator/fhir-operator/dev/expect"
	"github.com/fhiroperator/fhir-operator/dev/firearrow"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/dev/stack"
)

var (
	services *stack.Stack
	binary   rig.Binary
)

func TestMain(m *testing.M) {
	flag.Parse()
	dir, err := os.MkdirTemp("", "fhir-operator-bin-")
	defer os.RemoveAll(dir)
	if err == nil {
		binary, err = rig.Install(dir)
	}
	if err == nil && !testing.Short() {
		services, err = stack.Start(stack.QuickToStart)
		if err == nil {
			defer services.Close()
		}
	}
	if err != nil {
		log.Panic(err)
	}
	m.Run()
}

// bed is an empty server, an empty database, and an operator that is set up for both.
type bed struct {
	*testing.T
	// server goes straight to the FHIR server, past the stand-in.
	server   rig.FHIR
	standIn  *firearrow.Server
	database string
	operator rig.Operator
}

func needServices(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs the real services: run make test")
	}
}

func newBed(t *testing.T, server rig.FHIR, standIn *firearrow.Server, url string) bed {
	b := bed{T: t, server: server, standIn: standIn, database: rig.NewDatabase(t, services.Postgres)}
	b.operator = rig.Operator{T: t, Binary: binary}.With(
		"FHIR_URL="+url,
		"FHIR_TOKEN="+standIn.Token,
		"DATABASE_URL="+b.database,
		"CACHE_DIR="+t.TempDir(),
	)
	return b
}

func onHAPI(t *testing.T) bed {
	needServices(t)
	b := newBed(t, rig.FHIR{T: t, URL: services.HAPIURL}, services.StandIn, services.URL)
	rig.Empty(t, services)
	return b
}

func inMemory(t *testing.T) (bed, *rig.InMemory) {
	needServices(t)
	t.Parallel()
	m := rig.NewInMemory(t).Listen()
	return newBed(t, m.FHIR, m.StandIn, m.URL), m
}

func (b bed) awaitOutbox() { rig.AwaitOutbox(b, services) }

// drain takes the messages that are on a queue now, as its application would.
func (b bed) drain(name string) (texts []string) {
	queue := services.Azurite.Client.NewQueueClient(name)
	// It may not exist yet.
	reply, _ := queue.DequeueMessages(b.Context(), &azqueue.DequeueMessagesOptions{NumberOfMessages: new(int32(32))})
	for _, m := range reply.Messages {
		_, err := queue.DeleteMessage(b.Context(), *m.MessageID, *m.PopReceipt, nil)
		rig.Must(b, err)
		texts = append(texts, *m.MessageText)
	}
	return texts
}

func (b bed) withQueues() rig.Operator {
	return b.operator.With("QUEUES_CONNECTION_STRING=" + services.Azurite.ConnectionString)
}

func (b bed) sql(sql string) string {
	b.Helper()
	return strings.Join(rig.SQL(b, b.database, sql), " ")
}

func (b bed) equal(got, want any) {
	b.Helper()
	if !expect.Equal(b.T, got, want) {
		b.FailNow()
	}
}

func (b bed) contains(text string, parts ...string) {
	b.Helper()
	if !expect.Contains(b.T, text, parts...) {
		b.FailNow()
	}
}

func (b bed) viewEqualsServer() {
	b.Helper()
	b.equal(rig.SQL(b, b.database, rig.BPQuery), b.server.BPRows())
}

func (b bed) awaitViewEqualsServer() {
	b.Helper()
	want := b.server.BPRows()
	rig.Eventually(b, "the view equals the server", func() bool {
		return b.sql(`SELECT to_regclass('bp_projection') IS NOT NULL`) == "t" &&
			cmp.Equal(rig.SQL(b, b.database, rig.BPQuery), want)
	})
}

// writes returns the writes that have come through the stand-in since it was last asked.
func (b bed) writes() (writes []string) {
	for _, r := range b.standIn.TakeRequests() {
		if r.Method != "GET" {
			writes = append(writes, r.Method+" "+r.Path)
		}
	}
	return writes
}

func (b bed) managed(tag string) rig.Reply {
	b.Helper()
	copies := b.server.Search("Subscription?_tag=" + tag)
	b.equal(len(copies), 1)
	return rig.Reply{Result: copies[0], Text: copies[0].Raw}
}

// declarations is a manifest folder with the shipped Subscriptions, after some replacements, and the view bp.
func (b bed) declarations(replacements ...string) string {
	shipped := rig.ProjectFile(b, "manifests/base/declarations/subscriptions.yaml")
	subscriptions := strings.NewReplacer(replacements...).Replace(shipped)
	return rig.Folder(b, "subscriptions.yaml", subscriptions, "bp.yaml", b.bp())
}

func (b bed) bp() string { return rig.ProjectFile(b, "manifests/base/declarations/bp.yaml") }

// awaitMatching writes until a notification shows, since HAPI starts to match a little after it says active.
func (b bed) awaitMatching(write func(), arrived func() bool) {
	b.Helper()
	rig.Eventually(b, "the Subscription delivers", func() bool {
		write()
		return arrived()
	})
}
