package main

import (
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"go.uber.org/zap"
)

const (
	barAfter = 300 * time.Millisecond
	logEvery = 10 * time.Second
)

// meter shows how far a step has come: as a bar on a terminal, and otherwise as a log line now and then. A step that
// ends quickly shows nothing.
type meter struct {
	// terminal is nil if there is none to draw on.
	terminal *os.File
	log      *zap.Logger

	mu            sync.Mutex
	bar           *progressbar.ProgressBar
	step          string
	done          int
	began, logged time.Time
}

func (a *app) progress() func(step string, done, total int) {
	m := &meter{log: a.log}
	if isTerminal(a.stderr) && a.command != "operator run" {
		m.terminal = a.stderr
	}
	a.beforePrinting = append(a.beforePrinting, m.clear)
	return m.show
}

func (m *meter) clear() {
	if m.bar != nil {
		_ = m.bar.Clear()
		m.bar = nil
	}
}

// show takes a negative total as unknown.
func (m *meter) show(step string, done, total int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	if step != m.step || done < m.done {
		m.clear()
		m.step = step
		m.began, m.logged = now, now
	}
	m.done = done
	switch {
	case m.terminal == nil && now.Sub(m.logged) > logEvery && done > 1000:
		m.logged = now
		m.log.Info(step, zap.Int("done", done), zap.Int("total", max(total, 0)))
	case m.terminal != nil && now.Sub(m.began) > barAfter:
		m.draw(total)
	}
}

func (m *meter) draw(total int) {
	if total >= 0 {
		total = max(total, m.done+1)
	}
	if m.bar == nil || total >= 0 && m.bar.GetMax() != total {
		m.bar = progressbar.NewOptions(total,
			progressbar.OptionSetWriter(m.terminal),
			progressbar.OptionSetDescription(m.step),
			progressbar.OptionShowCount(),
			progressbar.OptionThrottle(100*time.Millisecond),
			progressbar.OptionClearOnFinish(),
			progressbar.OptionSetSpinnerChangeInterval(0),
		)
	}
	_ = m.bar.Set(m.done)
}
