package stack

import "syscall"

// Tethered has a child get a signal when this process dies, however it dies, and keeps the terminal's Ctrl-C from it.
func Tethered(signal syscall.Signal) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: signal, Setpgid: true}
}
