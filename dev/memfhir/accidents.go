package memfhir

import (
	"slices"
	"strconv"
	"time"
)

// Damage spoils the stored body of a resource's current version. Each reply that would hold it is then a 500.
func (s *Server) Damage(resourceType, id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.table(resourceType).current[id].damaged = true
}

// BulkDelete deletes as Microsoft's $bulk-delete does: the history entry has a stub, and no request.
func (s *Server) BulkDelete(resourceType, id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.store(resourceType, id, "", s.clock()).bulk = true
}

// BeginExpunge deletes a resource and leaves it as a reader of HAPI's history can find it during an expunge: its id is
// forgotten, so its versions are listed under an internal number, which reads as 404.
func (s *Server) BeginExpunge(resourceType, id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.store(resourceType, id, "", s.clock())
	t := s.table(resourceType)
	delete(t.current, id)
	s.lastID++
	t.log = slices.DeleteFunc(t.log, func(v *version) bool { return v.id == id && v.json != "" })
	for _, v := range t.log {
		if v.id == id {
			v.id = strconv.Itoa(s.lastID)
		}
	}
}

// Restore takes one type back to a backup that was made at a time.
func (s *Server) Restore(resourceType string, backup time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.table(resourceType)
	t.log = slices.DeleteFunc(t.log, func(v *version) bool { return v.updated.After(backup) })
	clear(t.current)
	for _, v := range t.log {
		if other := t.current[v.id]; other == nil || other.number < v.number {
			t.current[v.id] = v
		}
	}
	for _, v := range t.log {
		v.superseded = t.current[v.id] != v
	}
}
