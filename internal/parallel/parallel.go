// Package parallel runs work in goroutines whose panic is an error of that work, and not the end of the process.
package parallel

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
)

// Catch runs work, and turns its panic into an error.
func Catch(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the operator panicked: %v", cause)
		}
	}()
	return work()
}

// Group is an errgroup that catches panics.
type Group struct{ group *errgroup.Group }

// WithContext returns a group, and a context that ends at the group's first error.
func WithContext(ctx context.Context) (Group, context.Context) {
	group, ctx := errgroup.WithContext(ctx)
	return Group{group}, ctx
}

// SetLimit makes Go wait while so many goroutines are running.
func (g Group) SetLimit(n int) { g.group.SetLimit(n) }

// Go starts work.
func (g Group) Go(work func() error) {
	g.group.Go(func() error { return Catch(work) })
}

// Wait returns the first error, once all work has ended.
func (g Group) Wait() error { return g.group.Wait() }

// Each does the work for every item, at most limit at once, and joins the errors. One that fails stops no other.
func Each[T any](limit int, items []T, work func(i int, item T) error) error {
	if len(items) == 1 { // A lone item is not handed from one goroutine to another.
		return Catch(func() error { return work(0, items[0]) })
	}
	var group errgroup.Group
	group.SetLimit(max(limit, 1))
	errs := make([]error, len(items))
	for i, item := range items {
		group.Go(func() error {
			errs[i] = Catch(func() error { return work(i, item) })
			return nil
		})
	}
	return errors.Join(group.Wait(), errors.Join(errs...))
}

// All is Each for work that is of no use in part: it stops at the first error, and returns that one.
func All[T any](ctx context.Context, limit int, items []T, work func(ctx context.Context, i int, item T) error) error {
	group, working := WithContext(ctx)
	group.SetLimit(max(limit, 1))
	for i, item := range items {
		if working.Err() != nil {
			break
		}
		group.Go(func() error {
			if working.Err() != nil { // It ended while this item waited for its turn.
				return nil
			}
			return work(working, i, item)
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

// Every calls do once in each period, the first time after one, until ctx ends. Calls never overlap.
func Every(ctx context.Context, period time.Duration, do func()) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			do()
		case <-ctx.Done():
			return
		}
	}
}
