package input

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"testing"
	"time"
)

func wantSecret(t *testing.T, s *Secret, want string) {
	t.Helper()
	if got, err := s.Value(); err != nil || got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestASecretThatIsGivenDirectly(t *testing.T) {
	s := NewSecret(" key\n")
	wantSecret(t, s, "key")
	s.Forget()
	wantSecret(t, s, "key")
	if got := fmt.Sprintf("%v %+v %s", s, s, s); got != "*** *** ***" {
		t.Errorf("it prints as %s", got)
	}
}

func TestASecretThatIsNotSetIsEmpty(t *testing.T) {
	wantSecret(t, nil, "")
}

func TestASecretFollowsItsFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "token")
	s := SecretFile(path)
	write(t, path, "\xef\xbb\xbffirst\r\n")
	wantSecret(t, s, "first")

	write(t, path, "second")
	s.readAt = time.Now().Add(time.Hour) // However slow the test is, the value is fresh.
	wantSecret(t, s, "first")
	s.Forget()
	wantSecret(t, s, "second")

	write(t, path, "third")
	s.readAt = s.readAt.Add(-secretFileTTL)
	wantSecret(t, s, "third")
}

func TestASecretsFileMustHoldSomething(t *testing.T) {
	path := filepath.Join(t.TempDir(), "token")
	s := SecretFile(path)
	if _, err := s.Value(); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
	write(t, path, " \n")
	if _, err := s.Value(); message(err) != path+": the file is empty" {
		t.Errorf("got %v", err)
	}
	write(t, path, "mended")
	wantSecret(t, s, "mended")
}
