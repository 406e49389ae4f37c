package main

import (
	"cmp"
	"context"
	"time"

	"github.com/fhiroperator/fhir-operator/duevents"
	"github.com/fhiroperator/fhir-operator/internal/mirror"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/manifests"
	"github.com/fhiroperator/fhir-operator/sweeper"
)

const (
	hourly = time.Hour
	// settled is how long renew.subscribe leaves a changed plan to Projo's own handler.
	settled = 10 * time.Minute
)

// addJobs hands the sweeper the same RunOnce that each command calls.
func (d *daemon) addJobs() {
	add := func(job sweeper.Job) {
		runOnce := job.Run
		job.Key, job.Run = d.jobKey(job.Name), func(ctx context.Context, part string) report.Run {
			run := runOnce(ctx, part)
			d.metrics.Run(run)
			return run
		}
		d.sweeper.Add(job)
	}
	cfg, reconciler, renewer := d.cfg, d.reconciler(d.client), d.renewer(d.client)
	watch, recheck := d.watch(d.client), min(cmp.Or(cfg.Recheck, cfg.Interval), cfg.Interval)
	add(sweeper.Job{
		Name: report.JobReconcile, Every: recheck, Timeout: 2*cfg.ActivationDeadline + 3*time.Minute,
		Run: func(ctx context.Context, _ string) report.Run {
			d.recordDeployed(ctx)
			req, err := d.request(ctx, d.client, d.manifests.Current())
			if req.DryRun = d.dryRun; err != nil {
				return report.Start(report.JobReconcile, d.dryRun).Finish(err)
			}
			return reconciler.RunOnce(ctx, req)
		},
	})
	add(
		sweeper.Job{
			Name:     report.JobRenew,
			Every:    hourly,
			Schedule: &cfg.Renew.Schedule,
			Timeout:  6 * time.Hour,
			Run: func(ctx context.Context, _ string) report.Run {
				return renewer.RunOnce(
					ctx,
					duevents.Request{
						DryRun:    d.dryRun,
						Subscribe: cfg.Renew.Subscribe,
						Settled:   settled,
						Reason:    d.command,
					},
				)
			},
		},
	)
	add(
		sweeper.Job{
			Name:    report.JobCriteria,
			Every:   recheck,
			Timeout: hourly,
			Run: func(ctx context.Context, _ string) report.Run {
				set := d.manifests.Current()
				if cfg.Owner != "" {
					set = d.source(manifests.NoSecrets).Compare(ctx, set)
				}
				return watch.RunOnce(ctx, d.watchRequest(set))
			},
		},
	)
	if d.account != nil {
		add(
			sweeper.Job{
				Name:    report.JobQueues,
				Every:   min(cfg.Interval, time.Minute),
				Timeout: 2 * time.Minute,
				Run: func(ctx context.Context, _ string) report.Run {
					return d.account.RunOnce(ctx, d.topology(d.manifests.Current()), d.dryRun)
				},
			},
		)
	}
	if d.mirror == nil {
		return
	}
	// A sweep that is cut off resumes from its checkpoint, so the timeout loses nothing.
	add(sweeper.Job{
		Name: report.JobSweep, Every: cfg.Interval, Timeout: hourly, NeedsStore: true,
		Parts: func() []string { return d.manifests.Current().Types() },
		Run: func(ctx context.Context, resourceType string) report.Run {
			declared, err := d.views(ctx)
			if err != nil {
				return report.Start(report.JobSweep, false).Finish(err)
			}
			req := mirror.SweepRequest{Declared: declared, Type: resourceType, Slice: min(cfg.Interval, time.Minute)}
			return d.mirror.Sweep(ctx, req)
		},
	})
	add(
		sweeper.Job{
			Name:       report.JobVerify,
			Schedule:   &cfg.Verify.Schedule,
			Timeout:    23 * time.Hour,
			NeedsStore: true,
			Run: func(ctx context.Context, _ string) report.Run {
				declared, err := d.views(ctx)
				if err != nil {
					return report.Start(report.JobVerify, false).Finish(err)
				}
				return d.mirror.Verify(ctx, mirror.VerifyRequest{Declared: declared})
			},
		},
	)
}
