//go:build !linux

package integration

import "syscall"

// Only Linux is asked to end a child with its parent.
func endWithParent() *syscall.SysProcAttr {
	return nil
}
