package input

import (
	"fmt"
	"strings"
	"sync"
	"time"
)

// secretFileTTL bounds how long a rotated file goes unnoticed, and spares a read for every request.
const secretFileTTL = time.Second

// Secret is a value given directly or in a file. Nil is a secret that is not set. It never prints itself.
type Secret struct {
	file string

	mu     sync.Mutex
	value  string
	readAt time.Time
}

// NewSecret holds a value that was given directly.
func NewSecret(value string) *Secret { return &Secret{value: strings.TrimSpace(value)} }

// SecretFile follows a file, which may be replaced while the operator runs.
func SecretFile(path string) *Secret { return &Secret{file: path} }

// Value returns the secret without the space around it.
func (s *Secret) Value() (string, error) {
	if s == nil {
		return "", nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file == "" || time.Since(s.readAt) < secretFileTTL {
		return s.value, nil
	}
	text, err := ReadFile(s.file)
	if err != nil {
		return "", err
	}
	value := strings.TrimSpace(string(text))
	if value == "" {
		return "", fmt.Errorf("%s: the file is empty", s.file)
	}
	s.value = value
	s.readAt = time.Now()
	return value, nil
}

// Forget makes the next Value read the file again.
func (s *Secret) Forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.readAt = time.Time{}
}

func (s *Secret) String() string { return "***" }
