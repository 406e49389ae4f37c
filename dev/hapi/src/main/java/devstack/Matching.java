package devstack;

import ca.uhn.fhir.broker.api.ChannelConsumerSettings;
import ca.uhn.fhir.jpa.subscription.channel.impl.LinkedBlockingChannelFactory;
import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import org.springframework.scheduling.concurrent.ThreadPoolTaskExecutor;

/** Answers how much work the matcher has taken from the outbox and not finished. */
class Matching extends HttpServlet {
  private final transient LinkedBlockingChannelFactory channels;

  Matching(LinkedBlockingChannelFactory channels) {
    this.channels = channels;
  }

  @Override
  protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
    var channel = channels.getOrCreateReceiver("subscription-matching", new ChannelConsumerSettings());
    var pool = ((ThreadPoolTaskExecutor) channel.getExecutor()).getThreadPoolExecutor();
    long finished = pool.getCompletedTaskCount();
    response.getWriter().print(pool.getTaskCount() - finished);
  }
}
