// Package rig drives the test bed and the operator's binary as a user would. Tests, the demo and the benchmarks
// share it.
package rig

import (
	"bytes"
	"context"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/dev/stack"
)

// T is the part of testing.TB that the rig needs.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
	TempDir() string
}

// Must fails on an error.
func Must(t T, err error) {
	if err != nil {
		t.Helper()
		t.Fatalf("%v", err)
	}
}

// Eventually waits for a condition. Its limit is far above any expected wait, so that a slow machine does not fail it.
func Eventually(t T, what string, holds func() bool) {
	t.Helper()
	deadline := time.Now().Add(2 * time.Minute)
	for pause := 5 * time.Millisecond; !holds(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(pause)
	}
}

// SQL runs statements, and returns the last one's rows, each with its values as text between bars.
func SQL(t T, url, sql string) (rows []string) {
	t.Helper()
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, url)
	Must(t, err)
	defer conn.Close(ctx)
	results, err := conn.PgConn().Exec(ctx, sql).ReadAll()
	if err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
	for _, row := range results[len(results)-1].Rows {
		rows = append(rows, string(bytes.Join(row, []byte("|"))))
	}
	return rows
}

// Program is a T for a program that is not a test.
type Program struct{ cleanups []func() }

// Main runs a program's body, and cleans up however it ends.
func Main(body func(t T)) {
	log.SetFlags(0)
	p := new(Program)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() { p.Fatalf("%v", <-signals) }()
	body(p)
	p.cleanUp()
}

func (p *Program) cleanUp() {
	for _, cleanup := range slices.Backward(p.cleanups) {
		cleanup()
	}
}

// Helper does nothing.
func (*Program) Helper() {}

// Cleanup adds something to do at the end.
func (p *Program) Cleanup(cleanup func()) { p.cleanups = append(p.cleanups, sync.OnceFunc(cleanup)) }

// Fatalf ends the program.
func (p *Program) Fatalf(format string, args ...any) {
	log.Printf(format, args...)
	p.cleanUp()
	os.Exit(1)
}

// TempDir makes a folder that is removed at the end.
func (p *Program) TempDir() string {
	dir, err := os.MkdirTemp("", "fhir-operator-")
	Must(p, err)
	p.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// Folder writes files, given as name and text in turn, into a new folder.
func Folder(t T, namesAndTexts ...string) string {
	dir := t.TempDir()
	for pair := range slices.Chunk(namesAndTexts, 2) {
		Must(t, os.WriteFile(filepath.Join(dir, pair[0]), []byte(pair[1]), 0o644))
	}
	return dir
}

// ProjectFile returns the text of one of the project's files.
func ProjectFile(t T, path string) string {
	root, err := stack.Root()
	Must(t, err)
	text, err := os.ReadFile(filepath.Join(root, path))
	Must(t, err)
	return string(text)
}
