package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/term"

	"github.com/fhiroperator/fhir-operator/config"
	"github.com/fhiroperator/fhir-operator/internal/jobs"
	"github.com/fhiroperator/fhir-operator/internal/postgres"
	"github.com/fhiroperator/fhir-operator/manifests"
	"github.com/fhiroperator/fhir-operator/sweeper"
)

// app is what every command starts from.
type app struct {
	stdin, stdout, stderr *os.File
	output                string

	loadSettings func(*pflag.FlagSet, map[string]string) (*config.Config, error)
	flags        *pflag.FlagSet
	cfg          *config.Config
	log          *zap.Logger
	command      string
	// db is nil without database.url, and so are pauses.
	db      *postgres.DB
	pauses  *sweeper.Pauses
	closers []func()
	// beforePrinting clears progress bars from the terminal.
	beforePrinting []func()
}

type action func(ctx context.Context, args []string) error

// configured makes a command that reads the settings first.
func (a *app) configured(run action) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		cfg, err := a.loadSettings(cmd.Flags(), nil)
		if err != nil {
			return err
		}
		a.cfg = cfg
		a.flags = cmd.Flags()
		a.command = cmd.CommandPath()
		a.log = a.newLogger()
		for _, warning := range a.cfg.Warnings {
			a.log.Warn(warning)
		}
		return run(cmd.Context(), args)
	}
}

func (a *app) close() {
	for _, closer := range slices.Backward(a.closers) {
		closer()
	}
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

func (a *app) newLogger() *zap.Logger {
	encoding := zap.NewProductionEncoderConfig()
	encoding.EncodeTime = zapcore.RFC3339NanoTimeEncoder
	encoder := zapcore.NewJSONEncoder(encoding)
	if a.cfg.Log.Format == "text" || a.cfg.Log.Format == "auto" && isTerminal(a.stderr) {
		encoding.EncodeTime = zapcore.TimeEncoderOfLayout(time.TimeOnly)
		encoding.EncodeLevel = zapcore.CapitalLevelEncoder
		encoder = zapcore.NewConsoleEncoder(encoding)
	}
	level, _ := zapcore.ParseLevel(a.cfg.Log.Level) // config has checked it.
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(a.stderr), level))
}

func (a *app) actor() string {
	name := "unknown"
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	host, _ := os.Hostname()
	return cmp.Or(a.cfg.Actor, name+"@"+host)
}

// openDatabase does nothing without database.url. It does not connect.
func (a *app) openDatabase() error {
	if a.cfg.Database.URL == nil || a.db != nil {
		return nil
	}
	db, err := postgres.Open(a.login(), a.cfg.Database.Schema, 2*a.cfg.FHIR.Concurrency)
	if err != nil {
		return err
	}
	a.db = db
	a.closers = append(a.closers, db.Close)
	cache, _ := os.UserCacheDir()
	folder := cmp.Or(a.cfg.CacheDir, filepath.Join(cmp.Or(cache, os.TempDir()), "fhir-operator"))
	file := fmt.Sprintf("pauses-%.8x.json", sha256.Sum256([]byte(db.Address())))
	a.pauses = sweeper.NewPauses(postgres.Control{DB: db}, filepath.Join(folder, file))
	return nil
}

func (a *app) needDatabase() error {
	if a.cfg.Database.URL == nil {
		return errors.New("this command needs the database: set --database-url or OPERATOR_DATABASE_URL")
	}
	return a.openDatabase()
}

// order is a command's order for a job.
func (a *app) order(set manifests.Set, command jobs.Command) jobs.Order {
	return jobs.Order{Manifests: set, Reason: a.command, By: jobs.Person, Command: command}
}
