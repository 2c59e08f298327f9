# frozen_string_literal: true

# Sidekiq. See queues.py.

ENV['REDIS_URL'] = "redis://127.0.0.1:#{ENV.fetch('TACIT_PORT')}/0"

require 'fileutils'
require 'redis'
require 'sidekiq'
require 'sidekiq/api'

# Debian's Sidekiq is older than its Redis client, which would warn at every transaction.
Redis.silence_deprecations = true

# The job that queues.py follows through files.
class Record
  include Sidekiq::Worker

  def perform(path)
    FileUtils.touch("#{path}.started")
    sleep 0.05 while File.exist?("#{path}.hold")
    FileUtils.touch("#{path}.done")
  end
end

# Sidekiq keeps no results, so this job stores its own.
class Shout
  include Sidekiq::Worker

  def perform(name, text)
    Sidekiq.redis { |redis| redis.set("result:#{name}", text.upcase) }
  end
end

# Always fails.
class Refuse
  include Sidekiq::Worker

  def perform(_text)
    raise ArgumentError, 'refused'
  end
end

def eventually
  sleep 0.05 until (found = yield)
  found
end

def expect(expected, actual)
  raise "expected #{expected.inspect[0, 99]}, got #{actual.inspect[0, 99]}" if actual != expected
end

def result(name)
  eventually { Sidekiq.redis { |redis| redis.get("result:#{name}") } }
end

# A scheduled job is one member of a sorted set.
def check_results
  Shout.perform_async('now', 'zoë')
  Shout.perform_in(1, 'later', 'a' * 50_000)
  expect('ZOË', result('now'))
  expect('A' * 50_000, result('later'))
  expect(0, Sidekiq::ScheduledSet.new.size)
  expect(1, Sidekiq::ProcessSet.new.size)
end

def check_a_failure
  id = Refuse.perform_async('b' * 50_000)
  failed = eventually { Sidekiq::RetrySet.new.find_job(id) }
  expect(['refused', ['b' * 50_000]], [failed['error_message'], failed.args])
  failed.kill
  expect([[], [id]], [Sidekiq::RetrySet.new.map(&:jid), Sidekiq::DeadSet.new.map(&:jid)])
end

if $PROGRAM_NAME == __FILE__
  case ARGV.shift
  when 'work' then exec('sidekiq', '--require', File.expand_path(__FILE__))
  when 'enqueue' then ARGV.each { |path| Record.perform_async(path) }
  else
    check_results
    check_a_failure
  end
end
