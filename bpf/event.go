package bpf

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net/netip"
	"strings"
	"time"
	"unsafe"
)

// Stream is a kind of event.
type Stream uint8

// The streams. An event of StreamArgs describes the process that an exec started.
const (
	StreamOpen     = Stream(cStreamSTREAM_OPEN)
	StreamExec     = Stream(cStreamSTREAM_EXEC)
	StreamNetwork  = Stream(cStreamSTREAM_NETWORK)
	StreamProtocol = Stream(cStreamSTREAM_PROTOCOL)
	StreamDNS      = Stream(cStreamSTREAM_DNS)

	StreamSyscall    = Stream(cStreamSTREAM_SYSCALL)
	StreamCapability = Stream(cStreamSTREAM_CAPABILITY)
	StreamIngress    = Stream(cStreamSTREAM_INGRESS)
	StreamLink       = Stream(cStreamSTREAM_LINK)

	StreamArgs = Stream(cStreamSTREAM_ARGS)
	// Streams is how many there are.
	Streams = Stream(cStreamSTREAM_COUNT)
)

// Access is the flags of an open: from the lowest bit read, write, create, truncate and append.
type Access uint8

// Source is where a program's file is.
type Source uint8

// The sources. It is unknown unless the subject's root is an overlay, whose lower layers are the image.
const (
	SourceUnknown   = Source(cSourceSOURCE_UNKNOWN)
	SourceImage     = Source(cSourceSOURCE_IMAGE)
	SourceElsewhere = Source(cSourceSOURCE_ELSEWHERE)
)

// LinkKind is the way in which a file got a new name.
type LinkKind uint8

// The kinds of link.
const (
	LinkHard     = LinkKind(cLinkLINK_HARD)
	LinkSymbolic = LinkKind(cLinkLINK_SYMBOLIC)
	LinkRename   = LinkKind(cLinkLINK_RENAME)
)

// Event is an operation that violated a policy, or that a watch asks for.
type Event struct {
	Operation Operation
	// Boot is when it happened, on CLOCK_BOOTTIME.
	Boot     time.Duration
	Violated Mask
	Refused  bool
	// Counted is set if further equal operations come as repeats, not as events.
	Counted bool

	// Path is the file of an open or an exec: empty if it could not be built, and with no leading
	// slash for a file that is in no folder.
	Path string
	// Applet is the name that a multi-call binary was invoked by, if a rule names it.
	Applet string
	// Script is set if Path is that of a script as it was given. The kernel has not judged it.
	Script bool
	// Access is set for an open, and Source for an exec, if the table has watches.
	Access Access
	Source Source
	// OldPath is what a link's Path is a new name for. Neither is resolved or judged, and that of a
	// symbolic link is only its text.
	OldPath string
	Link    LinkKind
	// Word is set for a syscall, a capability and an arrival, and Command for a syscall that has one.
	Word    Word
	Command uint32
	// Peer is the destination of a flow or a question, or the sender of an arrival.
	Peer netip.AddrPort
	// Domain is the name in a question, or one that Peer's address has. A dot or a NUL within one of
	// its labels reads "?".
	Domain   string
	Protocol Protocol

	Process Process
	// ArgsFollow is set if an event of StreamArgs will describe the process, should the exec go through.
	ArgsFollow bool
}

// Process is who made an operation. It is zero for a packet that the kernel sent on its own time.
type Process struct {
	// Image is the same for all events of one program in one process.
	Image    uint64
	PID, UID uint32
	Comm     string

	// Described is set if the fields below are. Otherwise another event of the Image has them.
	Described bool
	Program   string
	Args      []string
	// ArgsCut is set if there were more arguments than Args.
	ArgsCut bool
	Parents []Parent
}

// Parent is one process in a chain of parents.
type Parent struct {
	PID  uint32
	Comm string
}

func (r *cRecord) has(flag cFlag) bool { return cFlag(r.Flags)&flag != 0 }

// size is that of the record with all that follows it.
func (r *cRecord) size() int {
	return len(bytesOf(r)) + int(r.TargetLen) + int(r.ProgramLen) + int(r.ArgsLen) + int(r.Parents)*int(unsafe.Sizeof(cParent{}))
}

func decode(sample []byte) (Event, error) {
	var r cRecord
	var parent cParent
	header, parentSize := len(bytesOf(&r)), len(bytesOf(&parent))
	if copy(bytesOf(&r), sample) < header {
		return Event{}, fmt.Errorf("record of %d bytes is shorter than its header", len(sample))
	}
	if want := r.size(); len(sample) != want {
		return Event{}, fmt.Errorf("record has %d bytes where its header gives %d", len(sample), want)
	}
	if Stream(r.Key.Stream) >= Streams {
		return Event{}, fmt.Errorf("record is of unknown stream %d", r.Key.Stream)
	}

	rest := bytes.NewBuffer(sample[header:])
	event := Event{
		Operation:  Operation{r.Key},
		Boot:       time.Duration(r.Time),
		Violated:   r.Violated.Word,
		Refused:    r.has(cFlagFLAG_REFUSED),
		Counted:    r.has(cFlagFLAG_COUNTED),
		Path:       string(rest.Next(int(r.TargetLen))),
		Script:     r.has(cFlagFLAG_SCRIPT),
		ArgsFollow: r.has(cFlagFLAG_ARGS_FOLLOW),
		Process: Process{
			Image: r.Image, PID: r.Pid, UID: r.Uid, Comm: comm(r.Comm),
			Described: r.has(cFlagFLAG_DESCRIBED),
			Program:   string(rest.Next(int(r.ProgramLen))),
			ArgsCut:   r.has(cFlagFLAG_ARGS_CUT),
		},
	}
	if args := rest.Next(int(r.ArgsLen)); len(args) > 0 {
		event.Process.Args = strings.Split(strings.TrimSuffix(string(args), "\x00"), "\x00")
	}
	for range r.Parents {
		copy(bytesOf(&parent), rest.Next(parentSize))
		event.Process.Parents = append(event.Process.Parents, Parent{parent.Pid, comm(parent.Comm)})
	}

	switch event.Operation.Stream() {
	case StreamNetwork, StreamProtocol, StreamDNS:
		return withPeer(event)
	case StreamSyscall, StreamCapability, StreamIngress:
		return withWord(event)
	case StreamLink:
		return withEnds(event, r.Key.Detail)
	case StreamOpen:
		event.Access = Access(r.Key.Detail)
	default:
		if r.Key.Detail > uint16(SourceElsewhere) {
			return Event{}, fmt.Errorf("record is of unknown source %d", r.Key.Detail)
		}
		event.Source = Source(r.Key.Detail)
	}
	switch {
	case r.has(cFlagFLAG_APPLET):
		event.Path, event.Applet, _ = strings.Cut(event.Path, "\x00")
	case r.has(cFlagFLAG_NAMELESS):
		event.Path = strings.TrimLeft(event.Path, "/")
	}
	return event, nil
}

// targetText is where a target's name begins.
const targetText = int(unsafe.Offsetof(cTarget{}.Name) + unsafe.Offsetof(cTarget{}.Name.Key) + unsafe.Offsetof(cNameKey{}.Text))

func withEnds(event Event, kind uint16) (Event, error) {
	ends := strings.Split(event.Path, "\x00")
	if len(ends) != 3 || kind > uint16(LinkRename) {
		return Event{}, fmt.Errorf("link is of kind %d and has %d paths", kind, len(ends)-1)
	}
	event.OldPath, event.Path, event.Link = ends[0], ends[1], LinkKind(kind)
	return event, nil
}

func withWord(event Event) (_ Event, err error) {
	var word cWord
	if copy(bytesOf(&word), event.Path); len(event.Path) != len(bytesOf(&word)) {
		return Event{}, fmt.Errorf("target of %d bytes is no number", len(event.Path))
	}
	event.Path, event.Word, event.Command = "", Word(word.Number), word.Command
	switch {
	case event.Operation.Stream() == StreamIngress:
		event.Peer, err = word.Peer.decode()
	case event.Word >= Word(SyscallSlots):
		err = fmt.Errorf("record is of unknown number %d", event.Word)
	}
	return event, err
}

func (e cEndpoint) decode() (netip.AddrPort, error) {
	var raw [16]byte
	for i, word := range e.Address {
		binary.NativeEndian.PutUint32(raw[4*i:], word)
	}
	switch e.Family {
	case 4:
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte(raw[:4])), e.Port), nil
	case 6:
		return netip.AddrPortFrom(netip.AddrFrom16(raw), e.Port), nil
	default:
		return netip.AddrPort{}, fmt.Errorf("record is of unknown address family %d", e.Family)
	}
}

// withPeer reads the target that has been taken for a path.
func withPeer(event Event) (_ Event, err error) {
	var target cTarget
	if copy(bytesOf(&target), event.Path) < targetText {
		return Event{}, fmt.Errorf("target of %d bytes is too short for a peer", len(event.Path))
	}
	text := event.Path[targetText:]
	event.Path = ""
	if event.Peer, err = target.Peer.decode(); err != nil {
		return Event{}, err
	}

	switch {
	case event.Operation.Stream() != StreamProtocol:
		event.Domain = backwards(text)
	case text == "" || Kind(text[0]) < KindUnclassified || Kind(text[0]) > KindHTTP2:
		return Event{}, fmt.Errorf("record is of unknown protocol %q", text)
	default:
		event.Protocol = Protocol{Kind(text[0]), text[1:]}
	}
	return event, nil
}

func comm(pair [2]uint64) string {
	var raw [16]byte
	binary.NativeEndian.PutUint64(raw[:8], pair[0])
	binary.NativeEndian.PutUint64(raw[8:], pair[1])
	name, _, _ := bytes.Cut(raw[:], []byte{0})
	return string(name)
}
