//! Gives every run the same standard input.

use super::{scratch, wait};
use anyhow::{Context, Result, ensure};
use rustix::event::PollFlags;
use rustix::pipe::{PIPE_BUF, SpliceFlags, fcntl_setpipe_size, tee};
use std::fs::File;
use std::io::{self, IsTerminal, PipeReader, PipeWriter, Read, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::process::Stdio;
use std::thread;

const MOST_RECORDED_GIB: u64 = 1;

pub struct Input {
    /// Each run reads it from `start`.
    file: File,
    start: u64,
    /// A source that can be read only once, such as a pipe. Until a run has succeeded, what the
    /// program takes from it is added to `file`. Reading it all first could wait for ever.
    stream: Option<File>,
}

impl Input {
    /// The file `named`, or else this process's standard input if it has any.
    pub fn open(named: Option<&Path>) -> Result<Self> {
        let mut source = match named {
            None if !has_input() => File::open("/dev/null")?,
            Some(path) if path != "-" => {
                ensure!(!path.is_dir(), "{} is a directory", path.display());
                File::open(path).with_context(|| path.display().to_string())?
            }
            _ => io::stdin().as_fd().try_clone_to_owned()?.into(),
        };
        Ok(match source.stream_position() {
            Ok(start) => Self { file: source, start, stream: None },
            Err(_) => Self { file: scratch::file()?, start: 0, stream: Some(source) },
        })
    }

    /// Calls `run` with the standard input for one run.
    pub fn supply<T>(&mut self, run: impl FnOnce(Stdio) -> Result<T>) -> Result<T> {
        self.file.seek(SeekFrom::Start(self.start))?;
        let Some(stream) = &self.stream else {
            return run(self.file.try_clone()?.into());
        };
        let ((for_program, pipe), (ended, running)) = (io::pipe()?, io::pipe()?);
        let feed = Feed { stream, record: &self.file, pipe, ended };
        let result = thread::scope(|scope| {
            let feeding = scope.spawn(|| feed.run());
            // This end stays open, so that no write fails when the program closes its own.
            let result = run(for_program.try_clone()?.into());
            drop(running);
            feeding.join().expect("a panic aborts").context("cannot record the input")?;
            result
        })?;
        self.stream = None;
        Ok(result)
    }
}

/// Not from a terminal, nor from the unreadable file that `nohup` puts in its place.
fn has_input() -> bool {
    !io::stdin().is_terminal() && rustix::io::read(io::stdin(), &mut [0; 0]).is_ok()
}

/// Passes a stream to a running program, and records it.
struct Feed<'a> {
    stream: &'a File,
    record: &'a File,
    pipe: PipeWriter,
    /// Closes when the run has ended.
    ended: PipeReader,
}

impl Feed<'_> {
    fn run(mut self) -> Result<()> {
        // A pipe of one page has room only when the program has read all that was in it.
        fcntl_setpipe_size(&self.pipe, PIPE_BUF)?;
        let mut buffer = [0; PIPE_BUF];
        // What an earlier run took before it failed.
        while let length @ 1.. = self.record.read(&mut buffer)? {
            if !self.has_room()? {
                return Ok(());
            }
            self.pipe.write_all(&buffer[..length])?;
        }
        while self.has_room()? && wait::until(self.stream, PollFlags::IN, &self.ended)? {
            // A pipe's bytes are lent, and taken only if the program reads them: they may be meant
            // for the shell's loop around this command. Other streams cannot lend.
            let lent = tee(self.stream, &self.pipe, PIPE_BUF, SpliceFlags::empty()).ok();
            if lent.is_some() && !self.has_room()? && lent == Some(self.unread()?) {
                break;
            }
            let length = self.stream.read(&mut buffer[..lent.unwrap_or(PIPE_BUF)])?;
            if length == 0 {
                break;
            }
            self.record.write_all(&buffer[..length])?;
            ensure!(
                self.record.stream_position()? <= MOST_RECORDED_GIB << 30,
                "it is over {MOST_RECORDED_GIB} GiB; save it, and give the file with --input"
            );
            if lent.is_none() {
                self.pipe.write_all(&buffer[..length])?;
            }
        }
        Ok(())
    }

    /// Waits for room in the pipe. False if the run has ended.
    fn has_room(&self) -> io::Result<bool> {
        wait::until(&self.pipe, PollFlags::OUT, &self.ended)
    }

    fn unread(&self) -> io::Result<usize> {
        Ok(rustix::io::ioctl_fionread(&self.pipe)? as usize)
    }
}
