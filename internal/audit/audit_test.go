package audit

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/fhiroperator/fhir-operator/dev/expect"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

// memoryStore stands in for the database.
type memoryStore struct {
	mu      sync.Mutex
	down    bool
	calls   int
	records []report.Audit
}

func (s *memoryStore) AppendAudit(_ context.Context, records []report.Audit) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls++
	if s.down {
		return errors.New("the database is down")
	}
	s.records = append(s.records, records...)
	return nil
}

func (s *memoryStore) comeBack() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.down = false
}

func (s *memoryStore) reasons() (reasons []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, record := range s.records {
		reasons = append(reasons, record.Reason)
	}
	return reasons
}

// hangingStore never answers.
type hangingStore struct{}

func (hangingStore) AppendAudit(ctx context.Context, _ []report.Audit) error {
	<-ctx.Done()
	return ctx.Err()
}

func awaitFlush() {
	time.Sleep(flushEvery)
	synctest.Wait()
}

func TestARecordIsLoggedAtOnceAndStoredInTheBackground(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		core, logs := observer.New(zap.InfoLevel)
		store := &memoryStore{}
		trail := Open("on-call", zap.New(core), store)
		change := report.Change{Action: report.Create, Resource: "Subscription/1"}
		written := time.Now()
		trail.Record("repair", change, errors.New("409"))
		fields := logs.FilterMessage("audit").All()[0].ContextMap()
		expect.Equal(t, []any{fields["actor"], fields["reason"], fields["error"]}, []any{"on-call", "repair", "409"})
		expect.Equal(t, store.reasons(), []string{})

		awaitFlush()
		expect.Equal(t, store.reasons(), []string{"repair"})
		awaitFlush()
		trail.Close()
		got := store.records[0]
		expect.Equal(t, []any{got.Time, got.Actor, got.Error}, []any{written, "on-call", "409"})
		expect.Equal(t, got.Change.Resource, "Subscription/1")
		expect.Equal(t, store.calls, 1)
	})
}

func TestRecordsOutlastAnOutageInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &memoryStore{down: true}
		trail := Open("a", zap.NewNop(), store)
		defer trail.Close()
		for _, reason := range []string{"first", "second"} {
			trail.Record(reason, report.Change{}, nil)
			awaitFlush()
		}
		expect.Equal(t, store.reasons(), []string{})
		store.comeBack()
		awaitFlush()
		expect.Equal(t, store.reasons(), []string{"first", "second"})
	})
}

func TestPastTheLimitTheOldestAreLeftToTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &memoryStore{}
		trail := Open("a", zap.NewNop(), store)
		for i := range maxPending + 2 {
			trail.Record(strconv.Itoa(i), report.Change{}, nil)
		}
		trail.Close()
		reasons := store.reasons()
		expect.Equal(t, []any{len(reasons), reasons[0]}, []any{maxPending, "2"})
	})
}

func TestAStoreThatHangsHoldsUpNoRecordAndCloseSaysWhatIsLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		core, logs := observer.New(zap.WarnLevel)
		trail := Open("a", zap.New(core), hangingStore{})
		trail.Record("first", report.Change{}, nil)
		awaitFlush()
		before := time.Now()
		trail.Record("second", report.Change{}, nil)
		expect.Equal(t, time.Now(), before)
		trail.Close()
		warning := logs.All()[0]
		expect.Equal(t, warning.Message, "some audit records are only in this log")
		expect.Equal(t, warning.ContextMap()["count"], int64(2))
	})
}

func TestWithoutAStoreItOnlyLogs(t *testing.T) {
	core, logs := observer.New(zap.InfoLevel)
	trail := Open("a", zap.New(core), nil)
	trail.Record("repair", report.Change{}, nil)
	trail.Close()
	expect.Equal(t, []int{logs.Len(), len(trail.pending)}, []int{1, 0})
}

func TestARoutineChangeIsStoredOnlyIfItFails(t *testing.T) {
	store := new(memoryStore)
	trail := Open("test", zap.NewNop(), store)
	trail.Record("routine", report.Change{IsRoutine: true}, nil)
	trail.Record("failed", report.Change{IsRoutine: true}, errors.New("refused"))
	trail.Record("run", report.Change{Plans: []string{"CarePlan/1"}}, nil)
	trail.Close()
	expect.Equal(t, store.reasons(), []string{"failed", "run"})
	expect.Equal(t, store.records[1].Plans, []string{"CarePlan/1"})
}
