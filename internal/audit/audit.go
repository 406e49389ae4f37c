// Package audit keeps the trail of writes to the FHIR server.
//
// Each record is logged at once. It reaches the database in the background, and waits in memory while the database is
// down, so the trail never holds up a repair.
package audit

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/fhiroperator/fhir-operator/internal/parallel"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

const (
	// maxPending is how many records wait for the database. Past it, the oldest are left to the log.
	maxPending   = 20_000
	flushEvery   = 500 * time.Millisecond
	flushTimeout = 3 * time.Second
)

// Store keeps audit records.
type Store interface {
	AppendAudit(ctx context.Context, records []report.Audit) error
}

// Trail is safe for concurrent use.
type Trail struct {
	actor string
	log   *zap.Logger
	store Store

	mu      sync.Mutex
	pending []report.Audit

	stopFlushing context.CancelFunc
	flushing     sync.WaitGroup
}

// Open starts a trail. With a nil store, it only logs.
func Open(actor string, log *zap.Logger, store Store) *Trail {
	ctx, cancel := context.WithCancel(context.Background())
	t := &Trail{actor: actor, log: log, store: store, stopFlushing: cancel}
	t.flushing.Go(func() {
		parallel.Every(ctx, flushEvery, func() {
			_ = t.flush() // It is tried again.
		})
	})
	return t
}

// Record notes one write and how it ended.
func (t *Trail) Record(reason string, change report.Change, err error) {
	record := report.Audit{Time: time.Now(), Actor: t.actor, Reason: reason, Change: change, Plans: change.Plans}
	if err != nil {
		record.Error = err.Error()
	}
	t.log.Info("audit",
		zap.String("actor", t.actor), zap.String("reason", reason), zap.Any("change", change), zap.Error(err))
	if t.store == nil || change.IsRoutine && err == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	dropped := max(0, len(t.pending)+1-maxPending)
	t.pending = append(t.pending[dropped:], record)
}

func (t *Trail) flush() error {
	t.mu.Lock()
	records := t.pending
	t.pending = nil
	t.mu.Unlock()
	if len(records) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	err := t.store.AppendAudit(ctx, records)
	if err != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.pending = append(records, t.pending...)
	}
	return err
}

// Close stores what is still waiting, if it can.
func (t *Trail) Close() {
	t.stopFlushing()
	t.flushing.Wait()
	if err := t.flush(); err != nil {
		t.log.Warn("some audit records are only in this log", zap.Int("count", len(t.pending)), zap.Error(err))
	}
}
