// Command stack keeps the test bed running in the background: stack up, and stack down.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/stack"
)

// The stack is found by its socket, which unlike a process id cannot come to mean some other process.
const socket, envFile = ".dev/stack.sock", ".dev/env"

func main() {
	log.SetFlags(0)
	commands := map[string]func() error{"up": up, "serve": serve, "down": down}
	if len(os.Args) != 2 || commands[os.Args[1]] == nil {
		log.Fatal("usage: stack up|down")
	}
	if err := commands[os.Args[1]](); err != nil {
		log.Fatal(err)
	}
}

// tell sends a word to the running stack, and returns once it has acted.
func tell(word string) error {
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return err
	}
	defer conn.Close()
	fmt.Fprintln(conn, word)
	_, err = io.ReadAll(conn)
	return err
}

func up() error {
	if err := tell("ping"); err != nil {
		if err := spawn(); err != nil {
			return err
		}
	}
	fmt.Println("The stack is up. To use it: . " + envFile)
	return nil
}

func spawn() error {
	_ = os.Remove(socket)
	cmd := exec.Command(os.Args[0], "serve")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	output, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return err
	}
	fmt.Println("Starting PostgreSQL, HAPI, Azurite and the Fire Arrow stand-in, which takes about 30 s.")
	if said, _ := io.ReadAll(output); string(said) != "up" {
		return errors.New(string(said))
	}
	return nil
}

func down() error {
	if err := tell("down"); err != nil {
		fmt.Println("The stack is not running.")
	}
	return nil
}

func serve() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	s, err := stack.Start(stack.FastWhenWarm)
	var listener net.Listener
	if err == nil {
		defer s.Close()
		listener, err = publish(s)
	}
	if err != nil {
		fmt.Print(err)
		return err
	}
	defer os.Remove(envFile)
	fmt.Print("up")
	_ = os.Stdout.Close()
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	go func() {
		for range time.Tick(time.Minute) {
			s.StandIn.Expire()
		}
	}()
	for {
		conn, err := listener.Accept()
		if err != nil {
			return nil
		}
		var word string
		_, _ = fmt.Fscanln(conn, &word)
		if word == "down" {
			return listener.Close() // conn closes when this process has ended.
		}
		_ = conn.Close()
	}
}

func publish(s *stack.Stack) (net.Listener, error) {
	if err := s.Postgres.Exec("postgres", "CREATE DATABASE operator"); err != nil {
		return nil, err
	}
	var text strings.Builder
	for _, pair := range append(s.Env("operator"), "HAPI_URL="+s.HAPIURL) {
		name, value, _ := strings.Cut(pair, "=")
		fmt.Fprintf(&text, "export %s='%s'\n", name, value)
	}
	if err := os.WriteFile(envFile, []byte(text.String()), 0o600); err != nil {
		return nil, err
	}
	return net.Listen("unix", socket)
}
