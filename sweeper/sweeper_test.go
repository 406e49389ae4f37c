package sweeper

import (
	"context"
	"errors"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

// These tests run on synctest's clock, where a sleep takes no time.

func counting(name string, every time.Duration, runs *atomic.Int64) Job {
	return Job{Name: name, Key: name, Every: every, Timeout: time.Hour, Run: func(context.Context, string) report.Run {
		runs.Add(1)
		return report.Start(name, false)
	}}
}

func runFor(d time.Duration, s *Sweeper, jobs ...Job) {
	ctx, cancel := context.WithTimeout(context.Background(), d)
	defer cancel()
	for _, job := range jobs {
		s.Add(job)
	}
	s.Run(ctx)
}

func TestAJobThatFailsHangsOrPanicsDelaysNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var runs atomic.Int64
		core, logs := observer.New(zap.InfoLevel)
		bad := func(name string, run func(context.Context)) Job {
			return Job{
				Name:    name,
				Key:     name,
				Every:   time.Minute,
				Timeout: 10 * time.Minute,
				Run: func(ctx context.Context, _ string) report.Run {
					run(ctx)
					return report.Start(name, false).Finish(errors.New("no"))
				},
			}
		}
		runFor(
			59*time.Minute,
			&Sweeper{Log: zap.New(core)},
			counting("good", 5*time.Minute, &runs),
			bad(
				"fails",
				func(context.Context) {},
			),
			bad("hangs", func(ctx context.Context) { <-ctx.Done() }),
			bad("panics", func(context.Context) { panic("oops") }),
		)
		if runs.Load() != 12 {
			t.Errorf("the good job ran %d times", runs.Load())
		}
		if logs.Len() != 3 || logs.FilterMessage("failed").Len() != 3 {
			t.Errorf("each failure must be logged once, and an idle run never: %v", logs.All())
		}
	})
}

func TestAPartThatHangsDelaysNoOtherAndFailsTheJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var runs, added atomic.Int64
		s, started := &Sweeper{Log: zap.NewNop()}, time.Now()
		job := Job{Name: "sweep", Key: "sweep", Every: time.Minute, Timeout: 10 * time.Minute}
		job.Parts = func() []string {
			if time.Since(started) < 30*time.Minute {
				return []string{"good", "hangs"}
			}
			return []string{"good", "added"}
		}
		job.Run = func(ctx context.Context, part string) report.Run {
			switch part {
			case "good":
				runs.Add(1)
			case "added":
				added.Add(1)
			default:
				<-ctx.Done()
			}
			return report.Start("sweep", false)
		}
		failure := func() string {
			jobs, _ := s.Jobs(t.Context())
			return jobs["sweep"].Last.Error
		}
		time.AfterFunc(15*time.Minute+time.Second, func() {
			if failure() == "" {
				t.Error("the good part's later runs hide the other's failure")
			}
		})
		runFor(39*time.Minute+30*time.Second, s, job)
		if runs.Load() != 40 || added.Load() != 10 || failure() != "" {
			t.Errorf("the good part ran %d times, and the added one %d: %s", runs.Load(), added.Load(), failure())
		}
	})
}

type fakeStore struct {
	mu      sync.Mutex
	down    bool
	granted bool
	pauses  report.Pauses
	jobs    map[string]report.Job
}

func (f *fakeStore) set(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func (f *fakeStore) Pauses(context.Context) (pauses report.Pauses, err error) {
	f.set(func() {
		pauses = f.pauses
		if f.down {
			err = errors.New("down")
		}
	})
	return pauses, err
}

func (f *fakeStore) Lease(_ context.Context, _ Holder, keys []string, _ time.Duration) (map[string]int64, error) {
	held := map[string]int64{}
	f.set(func() {
		for _, key := range keys {
			if f.granted {
				held[key] = 0
			}
		}
	})
	return held, nil
}

func (*fakeStore) Ask(context.Context, []string) error                   { return nil }
func (*fakeStore) Release(context.Context, string) error                 { return nil }
func (*fakeStore) RecordRun(context.Context, string, report.Run) error   { return nil }
func (f *fakeStore) Jobs(context.Context) (map[string]report.Job, error) { return f.jobs, nil }

func TestWithoutTheStoreEveryReplicaRepairsUnderThePausesLastRead(t *testing.T) {
	file := filepath.Join(t.TempDir(), "pauses")
	synctest.Test(t, func(t *testing.T) {
		store := &fakeStore{pauses: report.Pauses{"paused": {Name: "paused", Since: time.Now()}}}
		var repair, paused, sweep atomic.Int64
		needy := counting("sweep", time.Minute, &sweep)
		needy.NeedsStore = true
		replica := func() {
			runFor(30*time.Second, &Sweeper{Store: store, Pauses: NewPauses(store, file), Log: zap.NewNop()},
				counting("repair", time.Minute, &repair), counting("paused", time.Minute, &paused), needy)
		}
		replica()
		if repair.Load() != 0 {
			t.Error("a job ran while another replica had its lease")
		}
		store.down = true
		replica()
		if repair.Load() != 1 || paused.Load() != 0 || sweep.Load() != 0 {
			t.Errorf(
				"after a restart with the store down: repair %d, paused %d, sweep %d",
				repair.Load(),
				paused.Load(),
				sweep.Load(),
			)
		}
	})
}

func TestAMissedTickIsMadeUpOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		schedule, _ := ParseSchedule("0 3 * * *", time.UTC)
		var runs atomic.Int64
		job := counting("verify", 0, &runs)
		job.Schedule = &schedule
		store := &fakeStore{
			granted: true,
			jobs:    map[string]report.Job{"verify": {LastSuccess: time.Now().AddDate(0, 0, -3)}},
		}
		time.AfterFunc(time.Minute, func() {
			if runs.Load() != 1 {
				t.Errorf("three missed nights gave %d runs at start", runs.Load())
			}
		})
		runFor(4*time.Hour, &Sweeper{Store: store, Log: zap.NewNop()}, job)
		if runs.Load() != 2 {
			t.Errorf("%d runs by 04:00", runs.Load())
		}
	})
}

func TestTroubleIsRecordedWhileTheRunGoesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &Sweeper{Log: zap.NewNop()}
		job := Job{
			Name: "slow", Key: "slow", Every: time.Hour, Timeout: time.Hour,
			Trouble: func() error { return errors.New("no answer") },
			Run: func(context.Context, string) report.Run {
				run := report.Start("slow", false)
				time.Sleep(time.Minute)
				if meanwhile := s.recorded(t.Context(), "slow"); meanwhile.Last.Error != "no answer" {
					t.Errorf("during the run: %+v", meanwhile)
				}
				return run.Finish(nil)
			},
		}
		runFor(2*time.Minute, s, job)
		if after := s.recorded(t.Context(), "slow"); after.Last.Error != "" || after.LastSuccess.IsZero() {
			t.Errorf("after it: %+v", after)
		}
	})
}
