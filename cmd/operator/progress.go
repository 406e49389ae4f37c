package main

import (
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"go.uber.org/zap"
)

// progress shows how far a step has come: as a bar on a terminal, and otherwise as a log line now and then. A step
// that ends quickly shows nothing.
func (a *app) progress() func(step string, done, total int) {
	const barAfter, logEvery = 300 * time.Millisecond, 10 * time.Second
	var (
		mu           sync.Mutex
		bar          *progressbar.ProgressBar
		current      string
		lastDone     int
		began, spoke time.Time
	)
	interactive := isTerminal(a.stderr) && a.command != "operator run"
	clearBar := func() {
		if bar != nil {
			_, bar = bar.Clear(), nil
		}
	}
	a.beforePrinting = append(a.beforePrinting, clearBar)
	return func(step string, done, total int) {
		mu.Lock()
		defer mu.Unlock()
		now := time.Now()
		if step != current || done < lastDone {
			clearBar()
			current, began, spoke = step, now, now
		}
		lastDone = done
		switch {
		case !interactive && now.Sub(spoke) > logEvery && done > 1000:
			spoke = now
			a.log.Info(step, zap.Int("done", done), zap.Int("total", max(total, 0)))
		case interactive && now.Sub(began) > barAfter:
			if total >= 0 {
				total = max(total, done+1)
			}
			if bar == nil || total >= 0 && bar.GetMax() != total {
				bar = progressbar.NewOptions(
					total,
					progressbar.OptionSetWriter(a.stderr),
					progressbar.OptionSetDescription(step),
					progressbar.OptionShowCount(),
					progressbar.OptionThrottle(
						100*time.Millisecond,
					),
					progressbar.OptionClearOnFinish(),
					progressbar.OptionSetSpinnerChangeInterval(0),
				)
			}
			_ = bar.Set(done)
		}
	}
}
