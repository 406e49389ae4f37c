package stack

// StartProgram runs a program in a folder of its own, until it is closed. The command is given the loopback port on
// which it must listen.
func StartProgram(name string, command func(port int) []string) (*Service, error) {
	s, err := newService(name, asCaller)
	if err != nil {
		return s, err
	}
	s.command = command(s.Port)
	return s, s.Start()
}

// Origin is the URL of a service that speaks HTTP.
func (s *Service) Origin() string { return "http://" + address(s.Port) }
