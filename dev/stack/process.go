// Package stack starts the real services that tests, benchmarks and the demo run against: PostgreSQL, HAPI and Azurite,
// with the Fire Arrow stand-in in front. Each listens on a free loopback port, and none outlives the process that
// started it.
package stack

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

const bootTimeout = 4 * time.Minute

// account is whom a service runs as.
type account int

const (
	asCaller account = iota
	// asNobody applies only when we are root, which PostgreSQL refuses to be.
	asNobody
)

// Service is a process that can be killed and started again on the same port.
type Service struct {
	Port    int
	name    string
	command []string
	dir     string
	account account
	// signal ends it at once, along with its children.
	signal syscall.Signal
	ready  func() error

	process *os.Process
	exited  chan struct{}
}

// FreePort returns a loopback port that nothing listens on. It is below the range that outgoing connections take theirs
// from, so it stays free while a service restarts.
func FreePort() int {
	for {
		port := 10_000 + rand.IntN(20_000)
		if listener, err := net.Listen("tcp", address(port)); err == nil && listener.Close() == nil {
			return port
		}
	}
}

func address(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

func newService(name string, runAs account) (*Service, error) {
	dir, err := os.MkdirTemp("", "fhir-operator-"+name+"-")
	s := &Service{Port: FreePort(), name: name, dir: dir, account: runAs, signal: syscall.SIGKILL}
	s.ready = func() error {
		conn, err := net.Dial("tcp", address(s.Port))
		if err == nil {
			err = conn.Close()
		}
		return err
	}
	if owner := s.credential(); owner != nil && err == nil {
		err = os.Chown(dir, int(owner.Uid), int(owner.Gid))
	}
	return s, err
}

func (s *Service) credential() *syscall.Credential {
	nobody, err := user.Lookup("nobody")
	if s.account != asNobody || os.Geteuid() != 0 || err != nil {
		return nil
	}
	uid, _ := strconv.Atoi(nobody.Uid)
	gid, _ := strconv.Atoi(nobody.Gid)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
}

func (s *Service) prepare(command ...string) *exec.Cmd {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir = s.dir
	cmd.SysProcAttr = Tethered(s.signal)
	cmd.SysProcAttr.Credential = s.credential()
	return cmd
}

// Start returns when the service answers.
func (s *Service) Start() error {
	logPath := filepath.Join(s.dir, s.name+".log")
	log, err := os.Create(logPath)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := s.prepare(s.command...)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start %s: %w: run make setup", s.name, err)
	}
	exited := make(chan struct{})
	s.process, s.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	for deadline := time.After(bootTimeout); s.ready() != nil; {
		select {
		case <-time.After(50 * time.Millisecond):
			continue
		case <-exited:
		case <-deadline:
		}
		text, _ := os.ReadFile(logPath)
		return fmt.Errorf("%s did not come up (has make setup been run?):\n%s", s.name, text[max(0, len(text)-2000):])
	}
	return nil
}

// Kill ends the service with no chance to shut down in order.
func (s *Service) Kill() {
	if s != nil && s.process != nil {
		_ = s.process.Signal(s.signal)
		<-s.exited
	}
}

// Close ends the service and removes its data.
func (s *Service) Close() {
	if s != nil {
		s.Kill()
		_ = os.RemoveAll(s.dir)
	}
}

// Root returns the project's folder, which the working directory must be in.
func Root() (string, error) {
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("run this inside the project's folder")
}
