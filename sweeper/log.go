package sweeper

import (
	"slices"

	"go.uber.org/zap"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

// logRun says what is new since the previous run.
func logRun(log *zap.Logger, previous, run report.Run) {
	log = log.With(zap.String("job", run.Job))
	log.Debug("ran", zap.Float64("seconds", run.Seconds))
	if run.Error != "" && run.Error != previous.Error {
		log.Error("failed", zap.String("error", run.Error))
	} else if run.Error == "" && previous.Error != "" {
		log.Info("recovered")
	}
	switch {
	case len(run.Changes) == 0:
	case !run.DryRun:
		first := run.Changes[:min(len(run.Changes), 4)]
		log.Info("made changes", zap.Int("count", len(run.Changes)), zap.Any("first", first))
	case !slices.EqualFunc(run.Changes, previous.Changes, isSameChange):
		for _, change := range run.Changes {
			log.Info("would make a change", zap.Any("change", change))
		}
	}
	for _, tally := range run.Tallies {
		if tally.Applied+tally.Tombstoned+tally.Repaired > 0 {
			log.Info("updated a view", zap.Any("view", tally))
		}
	}
	for _, p := range newProblems(previous, run) {
		log.Warn("needs a person", zap.Any("problem", p))
	}
	if run.Error == "" {
		for _, p := range newProblems(run, previous) {
			log.Info("problem cleared", zap.String("kind", string(p.Kind)), zap.Stringer("subject", p.Subject))
		}
	}
}

func isSameChange(a, b report.Change) bool { return a.Action == b.Action && a.Subject == b.Subject }

// newProblems returns those that after has and before has not.
func newProblems(before, after report.Run) []report.Problem {
	known := map[report.Problem]bool{}
	for _, p := range before.Problems {
		known[p.Identity()] = true
	}
	return slices.DeleteFunc(slices.Clone(after.Problems), func(p report.Problem) bool { return known[p.Identity()] })
}
